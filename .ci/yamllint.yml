extends: default
rules:
  comments:
    # cloud-init wants its first line as `#cloud-config`, with no space.
    ignore: assets/snippets/phone-home.yml
  document-start: disable
  line-length:
    max: 120
