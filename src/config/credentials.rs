//! Passwords and tokens, and the `Authorization` header that they make. No error here quotes a secret.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::HeaderValue;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::sync::Mutex;

/// A password or a token.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(#[schemars(with = "String")] SecretString);

impl PartialEq for Secret {
    fn eq(&self, other: &Secret) -> bool {
        self.0.expose_secret() == other.0.expose_secret()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BasicAuth {
    pub username: Option<String>,
    pub username_file: Option<PathBuf>,
    pub password: Option<Secret>,
    /// Read again for each scrape.
    pub password_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Authorization {
    /// The default is `Bearer`.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub credentials: Option<Secret>,
    /// Read again for each scrape.
    pub credentials_file: Option<PathBuf>,
}

pub enum Credentials {
    Basic { username: Source, password: Source },
    Token { kind: String, token: Source },
}

/// Where a user name, a password or a token comes from.
pub enum Source {
    Given(Secret),
    /// Read at each use, because tokens rotate. The lock lets a read that never ends hold only one thread.
    File(PathBuf, Arc<Mutex<()>>),
}

impl Credentials {
    pub fn new(
        basic: Option<&BasicAuth>,
        authorization: Option<&Authorization>,
        base: &Path,
    ) -> anyhow::Result<Option<Credentials>> {
        let source = |key: &str, given: Option<Secret>, file: &Option<PathBuf>| match (given, file) {
            (Some(_), Some(_)) => Err(anyhow!("give {key} or {key}_file, not both")),
            (Some(given), None) => Ok(Some(Source::Given(given))),
            (None, file) => Ok(file.as_ref().map(|file| Source::File(base.join(file), Arc::default()))),
        };
        let secret = |text: &str| Secret(text.into());
        Ok(Some(match (basic, authorization) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => bail!("give basic_auth or authorization, not both"),
            (Some(basic), None) => Credentials::Basic {
                username: source("username", basic.username.as_deref().map(secret), &basic.username_file)?
                    .context("basic_auth needs username or username_file")?,
                password: source("password", basic.password.clone(), &basic.password_file)?
                    .unwrap_or(Source::Given(secret(""))),
            },
            (None, Some(given)) => Credentials::Token {
                kind: given.kind.as_deref().unwrap_or("Bearer").trim().to_owned(),
                token: source("credentials", given.credentials.clone(), &given.credentials_file)?
                    .context("authorization needs credentials or credentials_file")?,
            },
        }))
    }

    /// Reads the files, which can take for ever on a stalled mount. It is safe to give up waiting.
    pub async fn header(&self) -> anyhow::Result<HeaderValue> {
        let text = match self {
            Credentials::Basic { username, password } => {
                let pair = format!("{}:{}", username.reveal().await?, password.reveal().await?);
                format!("Basic {}", BASE64_STANDARD.encode(pair))
            }
            Credentials::Token { kind, token } => format!("{kind} {}", token.reveal().await?.trim()),
        };
        let mut header = HeaderValue::try_from(text)
            .map_err(|_| anyhow!("the credentials hold a line break or another control character"))?;
        header.set_sensitive(true);
        Ok(header)
    }
}

impl Source {
    async fn reveal(&self) -> anyhow::Result<String> {
        const MAX_BYTES: u64 = 1 << 20;
        match self {
            Source::Given(secret) => Ok(secret.0.expose_secret().to_owned()),
            Source::File(path, reading) => {
                let file = path.clone();
                let reading = reading.clone().lock_owned().await;
                let read = tokio::task::spawn_blocking(move || {
                    let _reading = reading;
                    crate::text::read_at_most(file, MAX_BYTES)
                });
                let text = read.await?.with_context(|| format!("cannot read {}", path.display()))?;
                Ok(text.trim().to_owned())
            }
        }
    }
}
