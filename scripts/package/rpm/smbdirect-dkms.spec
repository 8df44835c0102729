# SPDX-License-Identifier: GPL-2.0
# make-rpm fills in the version.

Name:           smbdirect-dkms
Version:        #MODULE_VERSION#
Release:        1%{?dist}
Summary:        SMB over RDMA (SMB Direct) for Samba, ksmbd and cifs
License:        GPL-2.0-only
Group:          System/Kernel
Packager:       The smbdirect maintainers <maintainers@smbdirect.example.org>
Source0:        smbdirect-%{version}.tar.gz
BuildArch:      noarch
BuildRequires:  make
BuildRequires:  python3
Requires:       dkms
Requires:       gcc
Requires:       iproute
Requires:       kmod
Requires:       make
Requires:       openssl
Requires:       (python3 >= 3.11 or python3.11)
Recommends:     kernel-devel
Recommends:     rdma-core

%global step %{_prefix}/lib/smbdirect-dkms/step

%description
This package builds the smbdirect transport and its socket for each installed
kernel, so that an unmodified Samba serves SMB over RDMA. Given the kernel's
source, it also rebuilds cifs and ksmbd to use the transport.

It also has smbdirectctl, for status and diagnosis, and the headers for other
programs. Removing it brings the kernel's own modules back.

%prep
%setup -q -n smbdirect-%{version}

%build
# The modules are built where the package is installed.

%install
make install-package DESTDIR=%{buildroot} PREFIX=%{_prefix} SBIN=%{_sbindir}

# The old release must leave DKMS while its files are still there.
%pre
[ ! -x %{step} ] || %{step} unregister || :

%posttrans
%{step} configure || :

%preun
[ "$1" != 0 ] || %{step} unregister || :

# This runs after depmod, when a kernel, its headers or its source has come.
%transfiletriggerin -- /lib/modules /usr/lib/modules /usr/src
%{step} update </dev/null || :

%files
%license COPYING
%doc %{_datadir}/doc/%{name}
%config(noreplace) %{_sysconfdir}/default/smbdirect-dkms
%{_sbindir}/smbdirectctl
%{_sbindir}/smbdirect-dkms
%{_includedir}/smbdirect
%{_prefix}/lib/smbdirect
%{_prefix}/lib/smbdirect-dkms
%{_prefix}/lib/systemd/system/smbdirect-metrics.*
%{_prefix}/lib/udev/rules.d/90-smbdirect.rules
%{_prefix}/src/smbdirect-%{version}
%{_datadir}/smbdirect
%{_datadir}/bash-completion/completions/smbdirectctl
%{_mandir}/man8/smbdirect*.8*

%changelog
* Thu Dec 31 2026 The smbdirect maintainers <maintainers@smbdirect.example.org> - 1.2.0-1
- See CHANGELOG.md for the changes, and for the steps of an upgrade.
