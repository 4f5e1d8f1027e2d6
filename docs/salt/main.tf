terraform {
  required_providers {
    external = { source = "hashicorp/external" }
  }
}

variable "hostname" { type = string }
variable "site" { type = string }

data "external" "salt_key" {
  program = ["hostgate", "salt", "keygen"]
  query   = { host = var.hostname, site = var.site }
}

# Apart from the machine, so that rebuilding the machine keeps its key.
resource "terraform_data" "salt_key" {
  triggers_replace = "${var.hostname}.${var.site}"

  provisioner "local-exec" {
    when        = destroy
    command     = "hostgate salt keygen -d \"$MINION\""
    environment = { MINION = self.triggers_replace }
  }
}

locals {
  # web1 and web12 both get cloud-config-web.tpl, if there is one.
  overrides = "cloud-config-${replace(var.hostname, "/\\d+$/", "")}.tpl"
  values    = merge(sensitive(data.external.salt_key.result), { hostname = var.hostname, site = var.site })

  cloud_config = join("", [
    for name in ["cloud-config.tpl", local.overrides] :
    templatefile("${path.module}/${name}", local.values) if fileexists("${path.module}/${name}")
  ])
}

output "cloud_config" {
  value     = local.cloud_config
  sensitive = true
}
