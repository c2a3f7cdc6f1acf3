//! What the guest gives up, for itself and for all that it starts.

use std::collections::BTreeMap;
use std::io;

use rustix::process::{DumpableBehavior, Resource, Rlimit, getrlimit, set_dumpable_behavior, setrlimit};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// A network namespace bounds these. It does not bound all others, such as a virtual machine's vsock.
const FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
/// The session keyring is inherited from the host, and io_uring makes sockets without the `socket` call.
const REFUSED: [libc::c_long; 6] = [
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
];
/// x86-64 takes each call under a second number too, for the x32 ABI.
const ALIASES: &[libc::c_long] = if cfg!(target_arch = "x86_64") { &[0, 0x4000_0000] } else { &[0] };

pub fn apply(processes: u32) -> io::Result<()> {
    // Nothing inside can then trace the guest or open its descriptors.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // One byte, since the kernel ignores zero where the host pipes core dumps to a program.
    lower(Resource::Core, 1)?;
    // Above the limit, so that the watchdog sees an excess and names it.
    lower(Resource::Nproc, u64::from(processes) * 2 + 2)?;
    seccompiler::apply_filter(&filter().map_err(io::Error::other)?).map_err(io::Error::other)
}

fn lower(resource: Resource, to: u64) -> io::Result<()> {
    let limit = Some(getrlimit(resource).maximum.map_or(to, |maximum| maximum.min(to)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

fn filter() -> Result<BpfProgram, BackendError> {
    let is_not = |family: &i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, *family as u64);
    let other_family = SeccompRule::new(FAMILIES.iter().map(is_not).collect::<Result<_, _>>()?)?;
    let mut rules = BTreeMap::new();
    for alias in ALIASES {
        rules.extend(REFUSED.map(|call| (call | alias, Vec::new())));
        rules.extend([libc::SYS_socket, libc::SYS_socketpair].map(|call| (call | alias, vec![other_family.clone()])));
    }
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()
}
