//! From the `listen` setting to a listening socket.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use socket2::{Domain, Socket, Type};

/// Listens on the first address of `listen` that works. As in Prometheus, `:PORT` and `[::]:PORT` take both
/// IPv4 and IPv6, and `:PORT` also works on a host with no IPv6.
pub(super) fn bind(listen: &str) -> io::Result<TcpListener> {
    let mut last_error = io::Error::other("the name has no address");
    for address in candidates(listen)? {
        match listen_on(address) {
            Ok(listener) => return Ok(listener),
            // Half of a dual stack would hide the clash.
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}

fn candidates(listen: &str) -> io::Result<Vec<SocketAddr>> {
    match listen.strip_prefix(':').and_then(|port| port.parse().ok()) {
        Some(port) => Ok(vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]),
        None => listen.to_socket_addrs().map(Vec::from_iter),
    }
}

fn listen_on(address: SocketAddr) -> io::Result<TcpListener> {
    const BACKLOG: i32 = 1024;
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // On Windows this would let two processes share the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_tries_both_stacks_and_then_ipv4_alone() {
        let shown = |listen| Vec::from_iter(candidates(listen).unwrap().iter().map(ToString::to_string));
        assert_eq!(shown(":9779"), ["[::]:9779", "0.0.0.0:9779"]);
        assert_eq!(shown("[::1]:9779"), ["[::1]:9779"]);
    }
}
