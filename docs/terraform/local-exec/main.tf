variable "lab" { type = map(string) }

module "web" {
  source          = "../modules/machine"
  address         = var.lab.web
  authorized_keys = var.lab.web_file
}

resource "terraform_data" "onboard" {
  triggers_replace = module.web.id

  provisioner "local-exec" {
    command = "hostgate provision --type web --host $HOST --port $PORT --user $LOGIN --private-key env:KEY"
    environment = {
      HOST  = module.web.address
      PORT  = var.lab.port
      LOGIN = var.lab.user
      KEY   = module.web.key.private_key_openssh
    }
  }
}
