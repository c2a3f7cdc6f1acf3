//! Which service may see a run, where it is, and which key goes to it.

use url::Url;

use crate::config::{Api, Config, DataClass, Duration, ModelName};
use crate::error::{Error, Result};
use crate::scope::Scope;
use crate::secret::Secret;
use crate::text::commas;

/// The variable that holds a Claude subscription's token.
pub const SUBSCRIPTION: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const ACCEPTED_BY_DEFAULT: &[DataClass] = &[DataClass::Public, DataClass::Private];
const IDLE_TIMEOUT: Duration = Duration(std::time::Duration::from_mins(5));

struct BuiltIn {
    name: &'static str,
    api: Api,
    url: &'static str,
    url_variable: Option<&'static str>,
    key: &'static str,
    model: &'static str,
}

/// In the order in which they are tried where no model is named.
static BUILT_IN: [BuiltIn; 3] = [
    BuiltIn {
        name: "anthropic",
        api: Api::Anthropic,
        url: "https://api.anthropic.com",
        url_variable: Some("ANTHROPIC_BASE_URL"),
        key: "ANTHROPIC_API_KEY",
        model: "claude-sonnet-5",
    },
    BuiltIn {
        name: "openai",
        api: Api::OpenAi,
        url: "https://api.openai.com/v1",
        url_variable: Some("OPENAI_BASE_URL"),
        key: "OPENAI_API_KEY",
        // GPT-5.6 cannot both reason and call tools in Chat Completions.
        model: "gpt-5.5",
    },
    BuiltIn {
        name: "openrouter",
        api: Api::OpenAi,
        url: "https://openrouter.ai/api/v1",
        url_variable: None,
        key: "OPENROUTER_API_KEY",
        model: "anthropic/claude-sonnet-5",
    },
];

impl BuiltIn {
    fn is_home_of(&self, url: &Url) -> bool {
        self.url.parse::<Url>().is_ok_and(|home| home.origin() == url.origin())
    }
}

/// Only `admit` makes one, so no request can go to a provider that does not accept the run's data.
pub struct Provider {
    pub name: String,
    pub api: Api,
    pub endpoint: Url,
    /// The variable's name, and its value.
    pub key: Option<(String, Secret)>,
    pub idle_timeout: Duration,
    /// The built-in provider that it is, by name or by address.
    vendor: Option<&'static str>,
}

/// The variables that may hold the key for `model`, or for the default model.
pub fn key_names(config: &Config, model: Option<&ModelName>) -> Vec<String> {
    let providers =
        model.map_or_else(|| BUILT_IN.iter().map(|provider| provider.name).collect(), |model| vec![&*model.provider]);
    providers.into_iter().filter_map(|provider| key_name(config, provider)).map(str::to_owned).collect()
}

fn key_name<'a>(config: &'a Config, provider: &str) -> Option<&'a str> {
    let own = config.providers.get(provider).and_then(|entry| entry.key.as_deref());
    own.or(BUILT_IN.iter().find(|built_in| built_in.name == provider).map(|built_in| built_in.key))
}

/// Anthropic's default model.
pub fn claude() -> ModelName {
    ModelName { provider: BUILT_IN[0].name.to_owned(), name: BUILT_IN[0].model.to_owned() }
}

pub fn default_model(scope: &Scope, config: &Config) -> Result<ModelName> {
    let has_key =
        |provider: &&BuiltIn| key_name(config, provider.name).is_some_and(|key| scope.vault.get(key).is_some());
    let first = BUILT_IN.iter().find(has_key).ok_or_else(|| {
        let keys = commas(key_names(config, None));
        Error::blocked("model.no-key", "this skill needs a model, and no provider has a key")
            .fix(format!("set one of {keys}; or name a `model` of one of your own `providers` in skillgate.yml"))
    })?;
    Ok(ModelName { provider: first.name.to_owned(), name: first.model.to_owned() })
}

impl Provider {
    pub fn admit(name: &str, scope: &Scope, config: &Config) -> Result<Self> {
        let built_in = BUILT_IN.iter().find(|provider| provider.name == name);
        if built_in.is_none() && !config.providers.contains_key(name) {
            let known = BUILT_IN.iter().map(|provider| provider.name).chain(config.providers.keys().map(|own| &**own));
            return Err(Error::invalid("model.unknown-provider", format!("there is no provider `{name}`"))
                .fix(format!("use one of {}, or add it under `providers` in skillgate.yml", commas(known))));
        }
        let entry = config.providers.get(name).cloned().unwrap_or_default();
        let unusable = |problem: &str, fix: &str| {
            Error::invalid("model.provider", format!("the provider `{name}` {problem}"))
                .at(config.locate(&["providers", name]))
                .fix(fix)
        };

        let class = scope.permit.data_class;
        if !entry.accepts.as_deref().unwrap_or(ACCEPTED_BY_DEFAULT).contains(&class) {
            return Err(Error::blocked(
                "model.data-class",
                format!("the provider `{name}` does not accept {class} data"),
            )
            .fix(format!("use a model whose provider does, or list {class} in providers.{name}.accepts")));
        }

        let api = entry.api.or(built_in.map(|provider| provider.api));
        let api = api.ok_or_else(|| unusable("has no `api`", "write `api: openai` or `api: anthropic`"))?;
        let variable = built_in.and_then(|provider| provider.url_variable);
        let base = entry.url.or_else(|| {
            variable
                .and_then(|variable| scope.env.get(variable))
                .or(built_in.map(|provider| provider.url))?
                .parse()
                .ok()
        });
        let base = base.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            let places = variable.map_or("its `url`".to_owned(), |variable| format!("{variable} or its `url`"));
            unusable("has no http or https address", &format!("set {places} to one like http://127.0.0.1:8080/v1"))
        })?;

        let key_name = key_name(config, name);
        let owner = BUILT_IN.iter().find(|provider| Some(provider.key) == key_name);
        if let Some(owner) = owner.filter(|owner| owner.name != name && !owner.is_home_of(&base)) {
            let problem = format!("would be sent {}, which is for {} only", owner.key, owner.name);
            return Err(unusable(&problem, "give it a `key` variable of its own"));
        }
        let key = key_name.map(|key| match scope.vault.get(key) {
            Some(secret) => Ok((key.to_owned(), secret.clone())),
            None => Err(Error::blocked("model.no-key", format!("the provider `{name}` needs {key}, which is unset"))
                .fix(format!("set {key} in skillgate's environment"))),
        });

        Ok(Self {
            name: name.to_owned(),
            api,
            key: key.transpose()?,
            idle_timeout: entry.idle_timeout.unwrap_or(IDLE_TIMEOUT),
            vendor: BUILT_IN.iter().find(|provider| provider.is_home_of(&base)).or(built_in).map(|vendor| vendor.name),
            endpoint: endpoint(api, base),
        })
    }

    pub fn is(&self, vendor: &str) -> bool {
        self.vendor == Some(vendor)
    }
}

/// People write a base with or without `/v1` and a closing slash, or paste the whole endpoint.
fn endpoint(api: Api, mut base: Url) -> Url {
    let path = base.path().trim_end_matches('/').to_owned();
    let (route, lacks_version) = match api {
        Api::Anthropic => ("/messages", !path.ends_with("/v1")),
        Api::OpenAi => ("/chat/completions", path.is_empty()),
    };
    let version = if lacks_version { "/v1" } else { "" };
    base.set_path(&if path.ends_with(route) { path } else { format!("{path}{version}{route}") });
    base
}
