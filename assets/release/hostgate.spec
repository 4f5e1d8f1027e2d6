# assets/release/rpm builds this, from files that it has laid out in the folder `staged`.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
# Every rpm that RHEL has shipped can unpack gzip.
%global _binary_payload w6.gzdio
%global _buildhost localhost

Name: hostgate
Version: %{hostgate_version}
Release: 1
Summary: Hold new machines at a gate, and provision the approved ones
License: MIT
Requires: ca-certificates
Requires(post): systemd
Suggests: ansible-core, openssh-clients

%description
A machine calls in and waits. Once an operator or a rule approves it, hostgate
runs the job for its server type against that machine alone, through AWX or
locally, checks that the job really ran there, and cleans up.

This package holds the terminal console, the commands and a systemd unit. The
unit is neither enabled nor started.

%install
cp -a %{staged}/. %{buildroot}

%post
# The user, the folders and the config are not the package's files, so that removing it keeps them.
systemd-sysusers hostgate.conf && systemd-tmpfiles --create hostgate.conf || exit 1
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi

%preun
# An upgrade leaves the service running, since a restart ends local jobs.
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now hostgate.service || true
fi

%postun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi

%files
/usr/bin/hostgate
/usr/lib/systemd/system/hostgate.service
/usr/lib/sysusers.d/hostgate.conf
/usr/lib/tmpfiles.d/hostgate.conf
/usr/share/hostgate
/usr/share/bash-completion/completions/hostgate
/usr/share/fish/vendor_completions.d/hostgate.fish
/usr/share/zsh/site-functions/_hostgate
%doc /usr/share/doc/hostgate
%doc /usr/share/man/man1/hostgate*
