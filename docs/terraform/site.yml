project_path: work/site
terraform_version: ">= 1.8"

input_variables:
  - name: zones
    type: list(string)
    value: [north, south]
  - name: db_password
    secret: env:DB_PASSWORD

modules:
  - title: network
    source: ./modules/network
    arguments:
      zones: var.zones
      tags: {team: web, motd: 'say "hi" to ${USER}'}
  - title: app
    source: ./modules/app
    for_each: [blue, green]
    arguments:
      name: {ref: each.key}
      subnets: module.network.subnets
      password: var.db_password

outputs:
  subnets: module.network.subnets
  tags: module.network.tags
  urls: {ref: "[for app in module.app : app.url]"}
  database: module.app["blue"].database
