providers:
  - name: hashicorp/tls
    version: "~> 4.0"

input_variables:  # from TF_VAR_lab
  - name: lab
    type: map(string)

modules:
  - title: bastion
    source: ./modules/machine
    arguments: {address: var.lab.bastion, authorized_keys: var.lab.bastion_file, algorithm: RSA}
  - title: web
    source: ./modules/machine
    arguments: {address: var.lab.web, authorized_keys: var.lab.web_file}

hosts:
  - type: web
    name: web1
    groups: [frontend]
    id: module.web.id
    address: module.web.address
    port: var.lab.port
    user: var.lab.user
    private_key: module.web.key.private_key_pem
    host_key: var.lab.web_host_key
    bastion_host: module.bastion.address
    bastion_private_key: module.bastion.key.private_key_pem
    bastion_host_key: var.lab.bastion_host_key
