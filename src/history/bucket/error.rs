//! The cause of a failed request, in words that are safe to show.

use std::error::Error;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::printable;

/// How the crate starts an error that goes on with the response's body.
const QUOTES_BODY: &str = "Server returned";

/// What to do about the most common causes.
const HINTS: [(&str, &str); 8] = [
    ("NoSuchBucket", "create the bucket first"),
    ("InvalidAccessKeyId", "check AWS_ACCESS_KEY_ID"),
    ("SignatureDoesNotMatch", "check AWS_SECRET_ACCESS_KEY"),
    ("AuthorizationHeaderMalformed", "check AWS_REGION"),
    ("redirect without LOCATION", "check AWS_REGION"),
    ("AccessDenied", "promprune must list, get, put and delete objects"),
    ("UnknownIssuer", "AWS_CA_BUNDLE must name a file with the authority that signed it"),
    ("InvalidContentType", "does AWS_ENDPOINT_URL speak plain http?"),
];

/// Of a response it keeps only the status and S3's code. The rest can repeat the request, with its key and token.
pub fn cause(error: &object_store::Error) -> String {
    static STATUS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[^:]*: ([0-9]{3}[A-Za-z ]*):").unwrap());
    static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new("<Code>([A-Za-z.]{1,60})</Code>").unwrap());

    let innermost = std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last();
    let text = innermost.map(ToString::to_string).unwrap_or_default();
    let cause = if text.contains(QUOTES_BODY) {
        let status = STATUS.captures(&text).map(|found| format!("HTTP {}", &found[1]));
        let code = CODE.captures(&text).map(|found| format!(": {}", &found[1]));
        format!("it answered {}{}", status.as_deref().unwrap_or("with an error"), code.unwrap_or_default())
    } else {
        printable(&text).chars().take(200).collect()
    };
    match HINTS.iter().find(|(symptom, _)| cause.contains(symptom)) {
        Some((_, hint)) => format!("{cause} ({hint})"),
        None => cause,
    }
}
