@exit 0
