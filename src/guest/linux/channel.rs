//! The socket between the runner and the guest: whole messages, with descriptors.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
};
use tokio::io::Interest;
use tokio::net::UnixStream;

use crate::guest::protocol::MAX_REPORT;

const ROOM: usize = rustix::cmsg_space!(ScmRights(5));

/// The socket is one of packets. `UnixStream` only tells when it is readable.
pub struct Channel(UnixStream);

impl Channel {
    /// One end, and the socket of the other.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (near, far) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Self::new(near)?, far))
    }

    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        UnixStream::from_std(socket.into()).map(Self)
    }

    /// It never waits: a peer that lets hundreds of messages pile up is broken.
    pub fn send(&self, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut room = [MaybeUninit::uninit(); ROOM];
        let mut control = SendAncillaryBuffer::new(&mut room);
        control.push(SendAncillaryMessage::ScmRights(descriptors));
        sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// The bytes are empty once the peer has gone.
    pub async fn receive(&self) -> io::Result<(Vec<u8>, Vec<OwnedFd>)> {
        let receive = || {
            let (mut bytes, mut room) = ([0; MAX_REPORT], [MaybeUninit::uninit(); ROOM]);
            let mut control = RecvAncillaryBuffer::new(&mut room);
            let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
            let length = recvmsg(&self.0, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags)?.bytes;
            let rights = control.drain().filter_map(|message| match message {
                RecvAncillaryMessage::ScmRights(descriptors) => Some(descriptors),
                _ => None,
            });
            Ok((bytes[..length].to_vec(), rights.flatten().collect()))
        };
        self.0.async_io(Interest::READABLE, receive).await
    }
}

/// A file that no folder holds, ready to be read from its start.
pub fn memory_file(bytes: &[u8]) -> io::Result<File> {
    let file = File::from(memfd_create("skillgate", MemfdFlags::CLOEXEC)?);
    file.write_all_at(bytes, 0)?;
    Ok(file)
}
