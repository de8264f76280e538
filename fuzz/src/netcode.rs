//! A peer on a loopback socket that knows netcode's keys, as anyone does who is let in.

use std::{
    net::{SocketAddr, UdpSocket},
    time::Duration,
};

use chacha20poly1305::{AeadInPlace, ChaCha20Poly1305, KeyInit, XChaCha20Poly1305};
use netsync::{ConnectToken, PrivateKey, prelude::*};

use crate::{
    Reached,
    input::{FRAME, Step},
    machine::{Client, Server},
    recording::{self, Frames},
};

type Key = [u8; 32];

/// The version, and the protocol's id.
const HEADER: &[u8] = b"NETCODE 1.02\0netsync\0";
const SECRET: Key = [7; 32];
/// In a token for an IPv4 address.
const KEYS_AT: usize = 23;
const CHALLENGE_LEN: usize = 308;

/// A step's bytes are sent as they are; or they are a prefix, a sequence and what to encrypt.
const RAW: u8 = 0;
const SEALED: u8 = 1;
/// A step's bytes say which bits of an honest one to flip.
const TOKEN: u8 = 2;
const RESPONSE: u8 = 3;
/// From here on, it is as the four above from another address.
const ELSEWHERE: u8 = 4;

struct Peer {
    socket: UdpSocket,
    target: SocketAddr,
    /// To send with, and to read with.
    keys: [Key; 2],
    /// The last that it got.
    challenge: Vec<u8>,
}

fn flipped(mut honest: Vec<u8>, flips: &[u8]) -> Vec<u8> {
    honest.iter_mut().zip(flips).for_each(|(byte, flip)| *byte ^= flip);
    honest
}

/// Where the body of a datagram starts, its nonce, and what else its tag covers.
fn framing(datagram: &[u8]) -> Option<(usize, [u8; 12], Vec<u8>)> {
    let (&prefix, mut nonce) = (datagram.first()?, [0; 12]);
    let sequence = datagram.get(1..=usize::from(prefix >> 4))?;
    nonce[4..].iter_mut().zip(sequence).for_each(|(slot, &byte)| *slot = byte);
    Some((1 + sequence.len(), nonce, [HEADER, &[prefix]].concat()))
}

impl Peer {
    fn new() -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let target = socket.local_addr().unwrap();
        Self { socket, target, keys: [[1; 32], [2; 32]], challenge: vec![0; CHALLENGE_LEN] }
    }

    fn send(&self, datagram: &[u8]) {
        let _ = self.socket.send_to(datagram, self.target);
    }

    fn send_sealed(&self, plain: &[u8]) {
        let Some((start, nonce, covered)) = framing(plain) else { return };
        let (cipher, mut body) =
            (ChaCha20Poly1305::new(&self.keys[0].into()), plain[start..].to_vec());
        cipher.encrypt_in_place(&nonce.into(), &covered, &mut body).unwrap();
        self.send(&[&plain[..start], &body].concat());
    }

    fn send_token(&self, key: &Key, flips: &[u8]) {
        let port = self.target.port().to_le_bytes();
        let (expiry, id, no_timeout, one_address) =
            ([0, 0, 0, 0, 0, 1, 0, 0], [9; 8], [255; 4], [1, 0, 0, 0]);
        let parts: [&[u8]; _] = [
            &expiry,
            &id,
            &no_timeout,
            &one_address,
            &[1, 127, 0, 0, 1],
            &port,
            &self.keys.concat(),
        ];
        let mut honest = parts.concat();
        honest.resize(8 + 1008, 0);
        let mut expiry = flipped(honest, flips);
        let (mut token, covered, nonce) =
            (expiry.split_off(8), [HEADER, &expiry].concat(), [3; 24]);
        XChaCha20Poly1305::new(key.into())
            .encrypt_in_place(&nonce.into(), &covered, &mut token)
            .unwrap();
        self.send(&[&[0][..], &covered, &nonce, &token].concat());
    }

    /// Takes note of a server's challenge, or of a client's address and keys.
    fn listen(&mut self) {
        let mut buffer = [0; 1500];
        while let Ok((len, from)) = self.socket.recv_from(&mut buffer) {
            let datagram = &buffer[..len];
            let Some((start, nonce, covered)) = framing(datagram) else { continue };
            if datagram[0] & 0x0f == 2 {
                self.challenge = datagram[start..].into();
                let cipher = ChaCha20Poly1305::new(&self.keys[1].into());
                let _ = cipher.decrypt_in_place(&nonce.into(), &covered, &mut self.challenge);
            } else if datagram[0] == 0 {
                let (cipher, mut token) =
                    (XChaCha20Poly1305::new(&[0; 32].into()), datagram[54..].to_vec());
                cipher
                    .decrypt_in_place(datagram[30..54].into(), &datagram[1..30], &mut token)
                    .unwrap();
                let key = |at: usize| token[KEYS_AT + at..][..32].try_into().unwrap();
                (self.keys, self.target) = ([key(32), key(0)], from);
            }
        }
    }
}

/// The first step's action says whether the server is secure.
pub(crate) fn attack_server(server: &mut Server, steps: &[Step]) -> Reached {
    let Some((first, steps)) = steps.split_first() else { return Reached::default() };
    let config = ServerConfig::new("127.0.0.1:0");
    let (key, config) = match first.action % 2 {
        0 => ([0; 32], config),
        _ => (SECRET, config.with_private_key(PrivateKey::from_bytes(SECRET))),
    };
    server.start(config);
    let target = server.machine.world().resource::<ListeningOn>().addresses()[0];
    let mut peers = [(); 2].map(|()| Peer { target, ..Peer::new() });
    for step in steps {
        let peer = &mut peers[usize::from(step.action / ELSEWHERE)];
        match step.action % ELSEWHERE {
            RAW => peer.send(step.bytes),
            SEALED => peer.send_sealed(step.bytes),
            TOKEN => peer.send_token(&key, step.bytes),
            _ => peer.send_sealed(&flipped([&[0x13, 1][..], &peer.challenge].concat(), step.bytes)),
        }
        server.machine.wait(step.pause);
        peer.listen();
    }
    server.stop()
}

pub(crate) fn attack_client(client: &mut Client, steps: &[Step]) -> Reached {
    let mut peer = Peer::new();
    let address = peer.target;
    client.start(address.into());
    client.machine.wait(FRAME);
    for step in steps {
        peer.listen();
        match step.action % ELSEWHERE {
            RAW => peer.send(step.bytes),
            // It is only read, and not dialled, since it may name any address.
            TOKEN => {
                let key = PrivateKey::from_bytes(SECRET);
                let honest =
                    ConnectToken::issue(&key, AccountId(1), address, Duration::from_secs(9));
                let bytes = flipped(honest.unwrap().to_bytes(), step.bytes);
                let _ = ConnectToken::from_bytes(
                    &bytes[..bytes.len() - usize::from(step.action / ELSEWHERE)],
                );
            }
            _ => peer.send_sealed(step.bytes),
        }
        client.machine.wait(step.pause);
    }
    client.stop()
}

/// A handshake, the first few of `frames`, and a goodbye.
pub(crate) fn seed(to_server: bool, variant: u64, frames: &Frames<Vec<u8>>) -> Vec<u8> {
    let mut steps = match to_server {
        true => vec![(variant as u8 % 2, vec![]), (TOKEN, vec![0; 40]), (RESPONSE, vec![0; 12])],
        false => vec![
            (TOKEN, vec![0; 40]),
            (SEALED, [vec![0x02], vec![5; CHALLENGE_LEN]].concat()),
            (SEALED, [vec![0x04], vec![0; 8]].concat()),
        ],
    };
    let payloads = frames.iter().take(7).flatten().zip(2..);
    steps.extend(
        payloads.map(|(packet, sequence)| (SEALED, [&[0x15, sequence][..], packet].concat())),
    );
    steps.extend([(RAW, vec![0x15; 40]), (SEALED, vec![0x16, 99])]);
    recording::as_input(&steps.into_iter().map(|step| vec![step]).collect())
}
