# Stands in for a cloud's network. It needs no provider and creates nothing.

variable "zones" { type = list(string) }
variable "tags" { type = map(string) }

resource "terraform_data" "subnet" {
  for_each = toset(var.zones)
  input    = "subnet-${each.key}"
}

output "subnets" { value = { for zone, subnet in terraform_data.subnet : zone => subnet.output } }
output "tags" { value = var.tags }
