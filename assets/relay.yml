---
# Takes the place of provision.yml in the template that images launch, and hands each call to hostgate.
#
# Give the job this environment, through a credential:
#   HOSTGATE_URL      the listener, such as https://hostgate.example.com:8470
#   HOSTGATE_TOKEN    from `hostgate token create relay --relay`; the variable hostgate_token also works
#   HOSTGATE_CA_FILE  a PEM file to trust, for a private or generated certificate
#
# The URL is never a variable: a caller can set any variable, and could have the token sent to itself.
# The controller marks a caller's values as plain text. Each is used once, as data, which keeps that mark.
- name: Relay a callback to hostgate
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Hand the call over (if it fails, see `hostgate callbacks --refused`)
      ansible.builtin.uri:
        url: "{{ lookup('ansible.builtin.env', 'HOSTGATE_URL') }}/v1/callbacks"
        method: POST
        headers:
          Authorization: "Bearer {{ lookup('ansible.builtin.env', 'HOSTGATE_TOKEN') or hostgate_token }}"
        ca_path: "{{ lookup('ansible.builtin.env', 'HOSTGATE_CA_FILE') or omit }}"
        follow_redirects: none
        use_netrc: false
        body_format: json
        body:
          server_type: "{{ server_type | default(omit) }}"
          ipaddress: "{{ ipaddress | default(omit) }}"
          macaddress: "{{ macaddress | default(omit) }}"
          # The caller's own, if it sent any. This play runs on the controller, whose facts are not the machine's.
          facts: "{{ facts | default(omit) }}"
        status_code: 202
      register: hostgate_answer
      until: hostgate_answer.status | default(0) not in [-1, 408, 429, 502, 503, 504]
      retries: 12
      delay: 5
      no_log: true
