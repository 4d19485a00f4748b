//! As much of a WebSocket client as Pulsar's API needs: short JSON messages, over loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

const TEXT: u8 = 0x81;
const MASKED: u8 = 0x80;
/// In place of a length: the length is in the next two bytes.
const LONG: u8 = 126;

pub struct WebSocket(BufReader<TcpStream>);

impl WebSocket {
    pub fn connect(port: u16, path: &str) -> WebSocket {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(crate::process::DEADLINE)).unwrap();
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut reader = BufReader::new(stream);
        let lines = reader.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        assert!(head.first().is_some_and(|status| status.contains(" 101 ")), "{path}: {head:?}");
        WebSocket(reader)
    }

    pub fn send(&mut self, message: &Value) -> io::Result<()> {
        let text = message.to_string();
        let mut frame = vec![TEXT];
        match u8::try_from(text.len()) {
            Ok(length) if length < LONG => frame.push(MASKED | length),
            _ => {
                frame.push(MASKED | LONG);
                frame.extend(u16::try_from(text.len()).unwrap().to_be_bytes());
            }
        }
        // A mask of zeros leaves the text as it is.
        frame.extend([0; 4]);
        frame.extend(text.as_bytes());
        self.0.get_mut().write_all(&frame)
    }

    /// The next message. Anything but text, such as a close, is an error.
    pub fn receive(&mut self) -> io::Result<Value> {
        let [kind, length] = self.two_bytes()?;
        if kind != TEXT {
            return Err(io::Error::other(format!("a frame of kind {kind:#x}")));
        }
        let length = if length == LONG { u16::from_be_bytes(self.two_bytes()?) } else { length.into() };
        let mut text = vec![0; length.into()];
        self.0.read_exact(&mut text)?;
        Ok(serde_json::from_slice(&text)?)
    }

    fn two_bytes(&mut self) -> io::Result<[u8; 2]> {
        let mut bytes = [0; 2];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}
