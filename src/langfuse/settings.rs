//! Where traces go, and whether a run's text goes with them. Pure.

use url::Url;

use crate::config::DataClass;
use crate::env::Env;
use crate::secret::Secret;

const CLOUD: &str = "https://cloud.langfuse.com";
pub const KEYS: [&str; 2] = ["LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"];
pub const SETTINGS: [&str; 4] = ["LANGFUSE_BASE_URL", "LANGFUSE_HOST", "LANGFUSE_LOG_CONTENT", "LANGFUSE_TRACING"];

pub struct Settings {
    base: Url,
    pub public_key: String,
    pub secret_key: Secret,
    pub with_content: bool,
}

impl Settings {
    /// Absent where tracing is off. An error is a mistake in the variables, and quotes none of them.
    pub fn of(env: &Env, class: DataClass) -> Result<Option<Self>, String> {
        let (public_key, secret_key) = match KEYS.map(|name| env.get(name)) {
            [None, None] => return Ok(None),
            _ if switch(env, "LANGFUSE_TRACING")? == Some(false) => return Ok(None),
            [Some(public), Some(secret)] => (public.to_owned(), Secret::new(secret)),
            _ => return Err(format!("only one of {} and {} is set", KEYS[0], KEYS[1])),
        };
        let (name, address) =
            SETTINGS[..2].iter().find_map(|name| Some((*name, env.get(name)?))).unwrap_or(("", CLOUD));
        let base = if address.contains("://") { address.parse() } else { format!("https://{address}").parse() };
        let base = base.ok().filter(|url: &Url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| format!("{name} is not an address like {CLOUD}"))?;
        let wanted = switch(env, "LANGFUSE_LOG_CONTENT")?.unwrap_or(class == DataClass::Public);
        Ok(Some(Self { base, public_key, secret_key, with_content: wanted && class != DataClass::Confidential }))
    }

    /// People paste the OTLP endpoint for the base, too.
    pub fn url(&self, route: &str) -> Url {
        let (mut url, path) = (self.base.clone(), self.base.path());
        let prefix = path.split_once("/api/public").map_or(path, |(prefix, _)| prefix).trim_end_matches('/');
        url.set_path(&format!("{prefix}/api/public/{route}"));
        url
    }
}

fn switch(env: &Env, name: &str) -> Result<Option<bool>, String> {
    match env.get(name).map(str::to_lowercase).as_deref() {
        None => Ok(None),
        Some("1" | "true" | "yes" | "on") => Ok(Some(true)),
        Some("0" | "false" | "no" | "off") => Ok(Some(false)),
        Some(_) => Err(format!("{name} is neither 1 nor 0")),
    }
}
