# Stands in for a service on that network, with one sensitive output.

variable "name" { type = string }
variable "subnets" { type = map(string) }
variable "password" {
  type      = string
  sensitive = true
}

resource "terraform_data" "service" {
  input            = "${var.name}.${values(var.subnets)[0]}.example.com"
  triggers_replace = var.password
}

output "url" { value = "https://${terraform_data.service.output}" }
output "database" {
  value     = { host = terraform_data.service.output, password = var.password }
  sensitive = true
}
