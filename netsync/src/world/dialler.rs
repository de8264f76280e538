//! Makes a client's transport for each attempt to connect.

#[cfg(feature = "udp")]
use crate::transport::udp::{Address, ConnectToken, Trust, UdpClient};
use crate::{base::reason::DisconnectReason, transport::Transport};

#[cfg(feature = "udp")]
type Tokens = Box<dyn Iterator<Item = ConnectToken> + Send + Sync>;

/// Where a client's transports come from.
enum Source {
    #[cfg(feature = "udp")]
    Address(Address),
    #[cfg(feature = "udp")]
    Tokens(Tokens),
    /// The game's own function, which returns `None` if it has no more.
    Custom(Box<dyn FnMut() -> Option<Box<dyn Transport>> + Send + Sync>),
}

pub(crate) struct Dialler {
    source: Source,
    #[cfg(feature = "udp")]
    pub(super) trust: Trust,
    /// The address of the latest attempt, if it has one.
    address: Option<String>,
}

impl Dialler {
    fn new(source: Source) -> Self {
        Self {
            source,
            #[cfg(feature = "udp")]
            trust: Trust::default(),
            address: None,
        }
    }

    #[cfg(feature = "udp")]
    pub(super) fn to_address(address: Address) -> Self {
        Self { address: Some(address.0.as_dialled()), ..Self::new(Source::Address(address)) }
    }

    #[cfg(feature = "udp")]
    pub(super) fn with_tokens(tokens: Tokens) -> Self {
        Self::new(Source::Tokens(tokens))
    }

    pub(super) fn custom<T: Transport>(
        mut make: impl FnMut() -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        Self::new(Source::Custom(Box::new(move || Some(Box::new(make()?)))))
    }

    pub(crate) fn address(&self) -> Option<&str> {
        self.address.as_deref()
    }

    /// Fails with `ConnectionLost` if there will never be another transport.
    pub(crate) fn dial(&mut self) -> Result<Box<dyn Transport>, DisconnectReason> {
        match &mut self.source {
            #[cfg(feature = "udp")]
            Source::Address(address) => Ok(Box::new(UdpClient::new(address, self.trust.clone())?)),
            #[cfg(feature = "udp")]
            Source::Tokens(tokens) => {
                let has_dialled = self.address.is_some();
                if has_dialled && tokens.size_hint().1 == Some(0) {
                    return Err(DisconnectReason::ConnectionLost);
                }
                let token = tokens.next().ok_or(DisconnectReason::TokenRefused)?;
                self.address = Some(token.server.to_string());
                Ok(Box::new(UdpClient::with_token(token, self.trust.clone())?))
            }
            #[cfg(feature = "udp")]
            Source::Custom(_) if matches!(self.trust, Trust::Pinned(_)) => {
                Err(DisconnectReason::Transport {
                    detail: "only UDP can check the key of `with_server_key`".into(),
                })
            }
            Source::Custom(make) => make().ok_or(DisconnectReason::ConnectionLost),
        }
    }
}
