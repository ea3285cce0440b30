//! The random secrets that stand for a sign-in or a key.

use ring::digest::SHA256;

/// 256 bits from the thread's generator, which is a cryptographic one.
pub fn generate() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// What is stored in a secret's place. Nobody can guess 256 bits, so a fast hash is enough.
pub fn digest(secret: &str) -> String {
    hex::encode(ring::digest::digest(&SHA256, secret.as_bytes()))
}
