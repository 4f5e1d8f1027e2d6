# Stands in for a cloud's machine: it makes a key, and lets that key into an sshd that is already running.

terraform {
  required_providers {
    tls = { source = "hashicorp/tls" }
  }
}

variable "address" { type = string }
variable "authorized_keys" { type = string }
variable "algorithm" { default = "ED25519" }

resource "tls_private_key" "login" {
  algorithm   = var.algorithm
  ecdsa_curve = "P256"
}

resource "terraform_data" "machine" {
  input = var.address

  provisioner "local-exec" {
    command     = "printf %s \"$KEY\" >> \"$FILE\""
    environment = { KEY = tls_private_key.login.public_key_openssh, FILE = var.authorized_keys }
  }
}

output "id" { value = terraform_data.machine.id }
output "address" { value = terraform_data.machine.output }
output "key" {
  value     = tls_private_key.login
  sensitive = true
}
