terraform {
  required_providers {
    tls = { source = "hashicorp/tls" }
  }
}

variable "lab" { type = map(string) }

# Made anew in each run, and kept in neither the state nor the plan.
ephemeral "tls_private_key" "login" {
  algorithm = "ED25519"
}

resource "terraform_data" "web" {
  triggers_replace = var.lab.web

  # Stands in for the call with which a cloud lets a key into a machine.
  provisioner "local-exec" {
    command     = "printf %s \"$KEY\" >> \"$FILE\""
    environment = { KEY = ephemeral.tls_private_key.login.public_key_openssh, FILE = var.lab.web_file }
  }

  provisioner "local-exec" {
    command = "hostgate provision --type web --host $HOST --port $PORT --user $LOGIN --private-key env:KEY"
    environment = {
      HOST  = var.lab.web
      PORT  = var.lab.port
      LOGIN = var.lab.user
      KEY   = ephemeral.tls_private_key.login.private_key_openssh
    }
  }
}
