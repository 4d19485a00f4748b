//! `s3://BUCKET/PREFIX`, as written and as checked.

use std::fmt;
use std::str::FromStr;

use object_store::path::Path;
use schemars::JsonSchema;
use serde::Deserialize;

/// S3 allows 1,024 bytes in a key, and the rest is for the names of the job and the file.
const MAX_PREFIX_BYTES: usize = 512;

/// `s3://BUCKET` or `s3://BUCKET/PREFIX`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("pattern" = "^s3://[A-Za-z0-9][A-Za-z0-9._-]*(/[^@?#]*)?$"))]
pub struct BucketUrl {
    pub(super) bucket: String,
    #[schemars(with = "String")]
    pub(super) prefix: Path,
}

/// The text may hold a password, so no error quotes it.
impl FromStr for BucketUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<BucketUrl, String> {
        let refuse = |cause: &str| Err(format!("expected s3://BUCKET/PREFIX, but {cause}"));
        let Some(rest) = text.strip_prefix("s3://") else {
            return refuse("it does not start with s3://. A server's address goes in AWS_ENDPOINT_URL");
        };
        if rest.contains('@') {
            return refuse("it has an @. Keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
        }
        if rest.contains(['?', '#']) {
            return refuse("it has a ? or a #. Options go in the AWS_* variables");
        }
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.contains(':') {
            return refuse("it has a port. A server's address goes in AWS_ENDPOINT_URL");
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(is_plain) {
            return refuse("it has no bucket name of letters, digits, '.', '_' and '-'");
        }
        if bucket.len() + prefix.len() > MAX_PREFIX_BYTES {
            return refuse(&format!("it has more than {MAX_PREFIX_BYTES} bytes"));
        }
        match Path::parse(prefix) {
            Ok(parsed) if !prefix.starts_with('/') => {
                Ok(BucketUrl { bucket: bucket.to_owned(), prefix: parsed })
            }
            _ => refuse("its prefix has a control character, or a part that is empty, '.' or '..'"),
        }
    }
}

impl TryFrom<String> for BucketUrl {
    type Error = String;

    fn try_from(text: String) -> Result<BucketUrl, String> {
        text.parse()
    }
}

impl fmt::Display for BucketUrl {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "s3://{}", self.bucket)?;
        self.prefix.parts().try_for_each(|part| write!(out, "/{}", part.as_ref()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_one_spelling() {
        for (text, shown) in
            [("s3://b", "s3://b"), ("s3://b/", "s3://b"), ("s3://b.c/d/e f/", "s3://b.c/d/e f")]
        {
            assert_eq!(text.parse::<BucketUrl>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for (text, cause) in [
            ("https://hunter2.example/b", "does not start with s3://"),
            ("s3://key:hunter2@b/p", "Keys go in AWS_ACCESS_KEY_ID"),
            ("s3://key/hunter2@b/p", "Keys go in AWS_ACCESS_KEY_ID"),
            ("s3://b/p?secret=hunter2", "Options go in"),
            ("s3://hunter2:9000/b", "it has a port"),
            ("s3:///hunter2", "no bucket name"),
            ("s3://../hunter2", "no bucket name"),
            ("s3://b//hunter2", "a part that is empty"),
            ("s3://b/hunter2/../p", "a part that is empty"),
            ("s3://b/hunter2\n", "control character"),
            (&format!("s3://b/{}", "hunter2".repeat(80)), "more than 512 bytes"),
        ] {
            let error = text.parse::<BucketUrl>().unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
