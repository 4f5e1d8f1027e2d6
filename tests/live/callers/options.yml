# Each module of the collection that launches a template, with all of its options. Each task is another machine.
- name: Ask to be provisioned in every way
  hosts: localhost
  connection: local
  gather_facts: false
  module_defaults:
    group/awx.awx.controller:
      validate_certs: false
  tasks:
    - name: Launch a job
      awx.awx.job_launch:
        job_template: Provision Servers
        organization: Default
        inventory: Blank
        limit: localhost
        tags: [base, agent]
        skip_tags: [slow]
        credentials: [Controller, 7, Root++Machine+ssh++Default]
        job_type: run
        scm_branch: main
        verbosity: 2
        diff_mode: true
        credential_passwords: {ssh_password: unused}
        execution_environment: Default execution environment
        forks: 5
        instance_groups: [default]
        job_slice_count: 1
        labels: [new]
        job_timeout: 600
        extra_vars: {server_type: RHEL, macaddress: "52:54:00:00:00:01"}
      register: launched
    - name: Wait for that job
      awx.awx.job_wait:
        job_id: "{{ launched.id }}"
        interval: 0.2
    - name: Launch a workflow, and wait
      awx.awx.workflow_launch:
        workflow_template: Provision Servers++Default
        organization: 1
        inventory: Blank
        limit: localhost
        tags: [base]
        skip_tags: [slow]
        scm_branch: main
        interval: 0.2
        extra_vars: {server_type: RHEL, macaddress: "52:54:00:00:00:02"}
    - name: Launch in bulk, and wait
      awx.awx.bulk_job_launch:
        organization: Default
        interval: 0.2
        jobs:
          - unified_job_template: 7
            extra_data: {server_type: RHEL, macaddress: "52:54:00:00:00:03"}
    - name: Launch by hand
      ansible.builtin.uri:
        url: "https://{{ lookup('env', 'CONTROLLER_HOST') }}/api/v2/workflow_job_templates/7/launch/"
        method: POST
        url_username: "{{ lookup('env', 'CONTROLLER_USERNAME') }}"
        url_password: "{{ lookup('env', 'CONTROLLER_PASSWORD') }}"
        validate_certs: false
        body_format: json
        body:
          limit: localhost
          extra_vars: {server_type: RHEL, macaddress: "52:54:00:00:00:04"}
        status_code: 201
