# Agents run only in the namespaces that `machine` makes, so this file is never the real machine's.
node default {
  file { '/etc/puppet-role': content => "${trusted['extensions']['pp_role']} in ${server_facts['environment']}" }
}
