//! Loopback ports that stay free until a child process binds them.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

/// A reserved TCP port.
///
/// It lies below the range that the kernel hands to outgoing connections. Holding the UDP port of
/// the same number keeps other labs on this machine away, also while a server restarts.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _reservation: UdpSocket,
}

impl Port {
    /// Finds a free port.
    pub fn reserve() -> Self {
        let try_one = |_| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(12_000..30_000)));
            let reservation = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok()?;
            Some(Self { address, _reservation: reservation })
        };
        (0..1000).find_map(try_one).expect("no free port on 127.0.0.1")
    }

    /// 127.0.0.1 and the port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
