//! The UUID that a machine's firmware reports.

use std::fmt;
use std::str::FromStr;

use uuid::Uuid;

use super::text::quoted;
use super::{Problem, Result, serde_as_text};

/// Many boards leave the factory with this one.
const FACTORY_DEFAULT: Uuid = Uuid::from_u128(0x03000200_0400_0500_0006_000700080009);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SystemUuid(Uuid);

serde_as_text!(SystemUuid);

impl SystemUuid {
    /// VMware gives a guest a serial such as `VMware-42 3b b5 46 a2 cf 05 c6-37 09 57 e2 42 35 48 73`, which is its UUID.
    pub fn in_vmware_serial(serial: &str) -> Option<Self> {
        let digits = serial.to_lowercase().strip_prefix("vmware-")?.replace([' ', '-'], "");
        digits.parse().ok()
    }

    /// Tools disagree on the byte order of the first three fields, so one machine is known under both.
    pub fn in_both_byte_orders(self) -> [Self; 2] {
        [self, Self(Uuid::from_bytes_le(*self.0.as_bytes()))]
    }

    /// The same value for both byte orders.
    pub fn comparable(self) -> Self {
        let [one, other] = self.in_both_byte_orders();
        Self(one.0.min(other.0))
    }

    /// Whether firmware reports it in place of a real one.
    pub fn is_junk(self) -> bool {
        let orders = self.in_both_byte_orders().map(|order| order.0);
        self.0.is_nil() || self.0.is_max() || orders.contains(&FACTORY_DEFAULT)
    }
}

impl FromStr for SystemUuid {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        Uuid::try_parse(text.trim()).map(Self).map_err(|_| {
            let message = format!("{} is not a UUID, which has 32 hex digits", quoted(text));
            Problem::invalid(message)
        })
    }
}

impl fmt::Display for SystemUuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn comparable(text: &str) -> SystemUuid {
        text.parse::<SystemUuid>().unwrap().comparable()
    }

    #[test]
    fn every_spelling_and_both_byte_orders_compare_equal() {
        let in_vcenter = comparable("421F245C-7FA8-60FA-8A1B-0123456789AB");

        assert_eq!(comparable("5c241f42-a87f-fa60-8a1b-0123456789ab"), in_vcenter);
        assert_eq!(comparable("421F245C7FA860FA8A1B0123456789AB"), in_vcenter);
        assert_eq!(comparable("{421F245C-7FA8-60FA-8A1B-0123456789AB}"), in_vcenter);
        assert_ne!(comparable("421F245C-7FA8-60FA-1B8A-0123456789AB"), in_vcenter);

        let serial = "VMware-42 1f 24 5c 7f a8 60 fa-8a 1b 01 23 45 67 89 ab";
        assert_eq!(SystemUuid::in_vmware_serial(serial).unwrap().comparable(), in_vcenter);
    }
}
