//! Any system but Linux: there is no sandbox, so nothing runs.

use std::fs::File;
use std::io;
use std::net::TcpListener;
use std::os::fd::BorrowedFd;

use super::{Setup, Terms};
use crate::error::{Error, Result};
use crate::guest::protocol::Order;

pub enum Guest {}

impl Guest {
    pub(super) async fn start(_: &Terms<'_>, _: Setup) -> Result<(Self, TcpListener)> {
        Err(crate::platform::no_sandbox())
    }

    pub fn order(&self, _: &Order, _: &[BorrowedFd<'_>]) -> io::Result<()> {
        match *self {}
    }

    pub fn input_file(&self) -> io::Result<File> {
        match *self {}
    }

    pub fn create_in_tmp(&self, _: &str) -> io::Result<File> {
        match *self {}
    }

    pub async fn broken(&self) -> Error {
        match *self {}
    }

    pub async fn stop(&self) {
        match *self {}
    }
}
