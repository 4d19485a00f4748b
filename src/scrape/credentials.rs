//! The `Authorization` header for a job's targets. No error here quotes a secret.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use super::config::{Authorization, BasicAuth};

pub(super) enum Credentials {
    Basic { username: Secret, password: Secret },
    Token { kind: String, token: Secret },
}

pub(super) enum Secret {
    Given(SecretString),
    /// Read at each use, because tokens rotate.
    File(PathBuf),
}

impl Credentials {
    pub fn new(
        basic: Option<&BasicAuth>,
        authorization: Option<&Authorization>,
        base: &Path,
    ) -> anyhow::Result<Option<Credentials>> {
        let secret = |key: &str, given: Option<SecretString>, file: &Option<PathBuf>| match (given, file) {
            (Some(_), Some(_)) => Err(anyhow!("give {key} or {key}_file, not both")),
            (Some(given), None) => Ok(Some(Secret::Given(given))),
            (None, file) => Ok(file.as_ref().map(|file| Secret::File(base.join(file)))),
        };
        Ok(Some(match (basic, authorization) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => bail!("give basic_auth or authorization, not both"),
            (Some(basic), None) => Credentials::Basic {
                username: secret("username", basic.username.clone().map(Into::into), &basic.username_file)?
                    .context("basic_auth needs username or username_file")?,
                password: secret("password", basic.password.clone(), &basic.password_file)?
                    .unwrap_or(Secret::Given("".into())),
            },
            (None, Some(given)) => Credentials::Token {
                kind: given.kind.as_deref().unwrap_or("Bearer").trim().to_owned(),
                token: secret("credentials", given.credentials.clone(), &given.credentials_file)?
                    .context("authorization needs credentials or credentials_file")?,
            },
        }))
    }

    pub fn header(&self) -> anyhow::Result<HeaderValue> {
        let text = match self {
            Credentials::Basic { username, password } => {
                let pair = format!("{}:{}", username.reveal()?, password.reveal()?);
                format!("Basic {}", BASE64_STANDARD.encode(pair))
            }
            Credentials::Token { kind, token } => format!("{kind} {}", token.reveal()?.trim()),
        };
        let mut header = HeaderValue::try_from(text)
            .map_err(|_| anyhow!("the credentials hold a line break or another control character"))?;
        header.set_sensitive(true);
        Ok(header)
    }
}

impl Secret {
    fn reveal(&self) -> anyhow::Result<String> {
        match self {
            Secret::Given(secret) => Ok(secret.expose_secret().to_owned()),
            Secret::File(path) => {
                let text =
                    crate::text::read(path).with_context(|| format!("cannot read {}", path.display()))?;
                Ok(text.trim().to_owned())
            }
        }
    }
}
