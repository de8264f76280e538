//! Makes a client's transport for each attempt to connect.

#[cfg(feature = "tokens")]
use crate::transport::tokens::{ConnectToken, Trust};
use crate::{
    base::{reason::DisconnectReason, settings::Settings},
    transport::{self, Transport, address::Address},
    wire::moves::PublicKey,
};

#[cfg(feature = "tokens")]
type Tokens = Box<dyn Iterator<Item = ConnectToken> + Send + Sync>;

/// Where a client's transports come from.
enum Source {
    Address(Address),
    /// The address that each token names.
    #[cfg(feature = "tokens")]
    Token,
    /// The game's own function, which returns `None` if it has no more.
    Custom(Box<dyn FnMut() -> Option<Box<dyn Transport>> + Send + Sync>),
}

pub(crate) struct Dialler {
    source: Source,
    #[cfg(feature = "tokens")]
    pub(super) tokens: Option<Tokens>,
    #[cfg(feature = "tokens")]
    pub(super) trust: Trust,
    /// The token of the latest attempt, unless its transport hands that over by itself.
    #[cfg(feature = "tokens")]
    token: Option<ConnectToken>,
    /// The address of the latest attempt, if it has one.
    address: Option<String>,
    has_dialled: bool,
}

impl Dialler {
    fn new(source: Source) -> Self {
        Self {
            source,
            #[cfg(feature = "tokens")]
            tokens: None,
            #[cfg(feature = "tokens")]
            trust: Trust::default(),
            #[cfg(feature = "tokens")]
            token: None,
            address: None,
            has_dialled: false,
        }
    }

    pub(super) fn to_address(address: Address) -> Self {
        Self::new(Source::Address(address))
    }

    #[cfg(feature = "tokens")]
    pub(super) fn to_token() -> Self {
        Self::new(Source::Token)
    }

    pub(super) fn custom<T: Transport>(
        mut make: impl FnMut() -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Source::Custom(Box::new(move || Some(Box::new(make()?)))))
    }

    pub(crate) fn address(&self) -> Option<&str> {
        self.address.as_deref()
    }

    pub(crate) fn is_to_url(&self) -> bool {
        matches!(&self.source, Source::Address(address) if address.0.as_url().is_some())
    }

    /// The key that the server has proved over UDP, unless the client has checked that by itself.
    pub(crate) fn unchecked_key(&self) -> Option<PublicKey> {
        #[cfg(feature = "tokens")]
        if let Trust::FirstUse(first) = &self.trust {
            return first.get().map(|key| key.0);
        }
        None
    }

    /// The ticket that has to come before the latest attempt's hello.
    pub(crate) fn take_ticket(&mut self) -> Option<Vec<u8>> {
        cfg_select! {
            feature = "tokens" => self.token.take().map(|token| token.ticket),
            _ => None,
        }
    }

    /// Fails with `ConnectionLost` if there will never be another transport.
    pub(crate) fn dial(
        &mut self,
        settings: &Settings,
    ) -> Result<Box<dyn Transport>, DisconnectReason> {
        #[cfg(feature = "tokens")]
        self.take_next_token()?;
        self.has_dialled = true;
        let address = match &mut self.source {
            Source::Address(address) => address.clone(),
            #[cfg(feature = "tokens")]
            Source::Token => {
                self.token.as_ref().ok_or(DisconnectReason::TokenRefused)?.server.into()
            }
            Source::Custom(make) => {
                let transport = make().ok_or(DisconnectReason::ConnectionLost);
                return self.refuse_pinned_key().and(transport);
            }
        };
        self.address = Some(address.0.as_dialled());
        match address.0.as_url() {
            Some(url) => self.refuse_pinned_key().and_then(|()| dial_url(url, settings)),
            None => self.dial_udp(&address),
        }
    }

    #[cfg(feature = "tokens")]
    fn take_next_token(&mut self) -> Result<(), DisconnectReason> {
        if let Some(tokens) = &mut self.tokens {
            if self.has_dialled && tokens.size_hint().1 == Some(0) {
                return Err(DisconnectReason::ConnectionLost);
            }
            self.token = Some(tokens.next().ok_or(DisconnectReason::TokenRefused)?);
        }
        Ok(())
    }

    fn refuse_pinned_key(&self) -> Result<(), DisconnectReason> {
        #[cfg(feature = "tokens")]
        if matches!(self.trust, Trust::Pinned(_)) {
            return Err(transport::failure("only UDP can check the key of `with_server_key`"));
        }
        Ok(())
    }

    #[cfg(all(feature = "udp", not(target_family = "wasm")))]
    fn dial_udp(&mut self, address: &Address) -> Result<Box<dyn Transport>, DisconnectReason> {
        let (trust, ticket) = match (self.token.take(), &self.trust) {
            (Some(token), Trust::Pinned(key)) if *key != token.server_key => {
                return Err(DisconnectReason::WrongServerKey);
            }
            (Some(token), _) => (Trust::Token(token.server_key), token.ticket),
            (None, trust) => (trust.clone(), Vec::new()),
        };
        Ok(Box::new(transport::udp::UdpClient::new(address, trust, ticket)?))
    }

    #[cfg(not(all(feature = "udp", not(target_family = "wasm"))))]
    fn dial_udp(&mut self, _: &Address) -> Result<Box<dyn Transport>, DisconnectReason> {
        Err(transport::unavailable("udp"))
    }
}

#[cfg(feature = "__web")]
fn dial_url(url: &str, settings: &Settings) -> Result<Box<dyn Transport>, DisconnectReason> {
    Ok(Box::new(transport::web::WebClient::new(url, settings.connect_timeout)?))
}

#[cfg(not(feature = "__web"))]
fn dial_url(_: &str, _: &Settings) -> Result<Box<dyn Transport>, DisconnectReason> {
    Err(transport::failure("a URL needs netsync's `websocket` or `webtransport` feature"))
}
