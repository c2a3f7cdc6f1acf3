//! `skillgate dashboard`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use super::Invocation;
use crate::dashboard::Server;
use crate::error::Result;

#[derive(clap::Args)]
pub struct Arguments {
    /// 0 takes any free port
    #[arg(long, default_value_t = 5555)]
    port: u16,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    bind: IpAddr,
    /// The grant that dry runs run under, or a folder with a SKILL.grant for each skill
    #[arg(long, value_name = "PATH")]
    grant: Option<PathBuf>,
}

pub fn main(arguments: &Arguments, invocation: &Invocation) -> Result<u8> {
    let Invocation { repository, env, json, console, .. } = invocation;
    let grant = arguments.grant.as_ref().map(|path| invocation.path(path));
    super::block_on(async {
        let address = SocketAddr::new(arguments.bind, arguments.port);
        let server = Server::bind(address, repository, env, console.redactor().clone(), grant).await?;
        server.warnings.iter().for_each(|warning| console.finding(warning));
        if *json {
            console.json(&serde_json::json!({ "url": server.url, "findings": server.warnings }));
        } else {
            console.say(&format!("The dashboard is at {} (Ctrl-C stops it)", server.url));
        }
        server.serve().await.map(|()| 0)
    })
}
