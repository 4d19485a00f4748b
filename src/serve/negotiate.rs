//! What a scraper's headers ask for: its time-out, and the format of the response.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};

use crate::exposition::NameEscaping;
use crate::replica::ScrapeRequest;
use crate::scrape::{Encoding, Format};

/// The scraper's time-out, less a margin in which to merge, compress and send.
pub(super) fn timeout(request: &ScrapeRequest) -> Option<Duration> {
    let timeout = request.timeout()?;
    Some(timeout - (timeout / 10).max(Duration::from_millis(250)).min(timeout / 2))
}

pub(super) fn format(headers: &HeaderMap) -> Format {
    let is_gzip =
        |entry: &str| entry.split(';').next().is_some_and(|name| name.trim().eq_ignore_ascii_case("gzip"));
    let gzip = accepted(headers, header::ACCEPT_ENCODING).any(is_gzip);
    let utf8 =
        accepted(headers, header::ACCEPT).any(|entry| parameter(entry, "escaping") == Some("allow-utf-8"));
    Format {
        encoding: if gzip { Encoding::Gzip } else { Encoding::Plain },
        escaping: if utf8 { NameEscaping::AllowUtf8 } else { NameEscaping::Underscores },
        merged_counters: true,
    }
}

/// The entries of a list such as `Accept`, but for those whose weight is 0.
fn accepted(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let entries = headers
        .get_all(name)
        .into_iter()
        .filter_map(|list| list.to_str().ok())
        .flat_map(|list| list.split(','));
    entries.filter(|entry| parameter(entry, "q").and_then(|weight| weight.parse::<f32>().ok()) != Some(0.0))
}

fn parameter<'a>(entry: &'a str, name: &str) -> Option<&'a str> {
    let mut parameters = entry.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
    parameters
        .find(|(own, _)| own.trim().eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim().trim_matches('"'))
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    fn one(name: &'static str, value: &'static str) -> HeaderMap {
        HeaderMap::from_iter([(HeaderName::from_static(name), HeaderValue::from_static(value))])
    }

    #[test]
    fn the_scrapers_time_out_loses_a_margin_and_nonsense_is_ignored() {
        let left = |value| {
            let headers = one("x-prometheus-scrape-timeout-seconds", value);
            timeout(&ScrapeRequest { uri: Default::default(), headers }).map(|left| left.as_millis())
        };
        assert_eq!(["10", "1.5", "0.25"].map(left), [Some(9000), Some(1250), Some(125)]);
        assert_eq!(["0", "-1", "NaN", "inf", "1e300", "soon", ""].map(left), [None; 7]);
    }

    #[test]
    fn gzip_is_sent_only_when_accepted() {
        let gzip = |value| format(&one("accept-encoding", value)).encoding == Encoding::Gzip;
        assert_eq!(["gzip", "br, GZIP;q=0.5", "deflate,gzip ; q=1"].map(gzip), [true; 3]);
        assert_eq!(["identity", "gzip;q=0", "gzip; q=0.0, br", "notgzip", ""].map(gzip), [false; 5]);
    }

    #[test]
    fn utf8_names_are_sent_only_when_accepted() {
        let utf8 = |value| format(&one("accept", value)).escaping == NameEscaping::AllowUtf8;
        let accepting =
            ["a/b,text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4", "*/*; Escaping=\"allow-utf-8\""];
        assert_eq!(accepting.map(utf8), [true; 2]);
        assert_eq!(
            ["*/*", "text/plain;escaping=dots", "text/plain;escaping=allow-utf-8;q=0"].map(utf8),
            [false; 3]
        );
    }
}
