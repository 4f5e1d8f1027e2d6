@exit 1
