//! An HTTP client, and assertions on what it gets.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use promprune::config::tls::PROVIDER;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use reqwest::header::HeaderMap;

use super::DEADLINE;

/// A client that trusts no authority until it is given one.
pub fn client() -> ClientBuilder {
    let _ = (**PROVIDER).clone().install_default();
    Client::builder().http1_only().no_proxy().timeout(DEADLINE).tls_certs_only([])
}

pub fn request(url: &str) -> RequestBuilder {
    client().build().unwrap().get(url)
}

#[derive(Debug)]
pub struct Page {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Page {
    /// Sends the request, and undoes gzip.
    pub fn of(request: RequestBuilder) -> Page {
        let mut response = request.send().unwrap();
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let mut text = String::new();
        match headers.get("content-encoding") {
            Some(_) => flate2::read::GzDecoder::new(response).read_to_string(&mut text).unwrap(),
            None => response.read_to_string(&mut text).unwrap(),
        };
        Page { status, headers, text }
    }

    /// The value of a series, which is spelled as in the body.
    pub fn value(&self, series: &str) -> Option<f64> {
        self.text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    /// Asserts the status, and that the body has `text` in it.
    #[track_caller]
    pub fn has(self, status: u16, text: &str) -> Page {
        let start: String = self.text.chars().take(4000).collect();
        assert!(
            self.status == status && self.text.contains(text),
            "wanted {status} {text:?}, got {} {start}",
            self.status
        );
        self
    }
}

/// Sends bytes that no client library would, and leaves the connection open.
pub fn send_raw(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

/// All that arrives until the other side closes the connection.
pub fn read_until_closed(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "the connection stayed open");
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
