//! What a user has set on a figure.

use branchstat_base::invalid;
use plotters::style::RGBColor;
use serde::{Deserialize, Serialize};

use crate::Result;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, without the pale yellow.
pub(crate) const PALETTE: [[u8; 3]; 7] = [
    [0x00, 0x72, 0xb2],
    [0xd5, 0x5e, 0x00],
    [0x00, 0x9e, 0x73],
    [0xcc, 0x79, 0xa7],
    [0xe6, 0x9f, 0x00],
    [0x56, 0xb4, 0xe9],
    [0x00, 0x00, 0x00],
];

/// Viridis, from light to dark. Its lightness falls steadily, so it reads in grey too.
const GRADIENT: [[u8; 3]; 5] = [
    [0xfd, 0xe7, 0x25],
    [0x5e, 0xc9, 0x62],
    [0x21, 0x91, 0x8c],
    [0x3b, 0x52, 0x8b],
    [0x44, 0x01, 0x54],
];

pub(crate) type Limits = (f64, f64);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Style {
    pub title: Option<String>,
    pub x_label: Option<String>,
    pub y_label: Option<String>,
    pub x_limits: Option<Limits>,
    pub y_limits: Option<Limits>,
    pub log: Option<bool>,
    pub colours: Vec<[u8; 3]>,
    pub size: Option<(u32, u32)>,
    pub sites: Vec<String>,
}

impl Style {
    /// The colour of a series. The user's colours come first, then the palette's other ones.
    pub fn colour(&self, series: usize) -> RGBColor {
        let free = PALETTE
            .iter()
            .filter(|colour| !self.colours.contains(colour));
        let mut colours = self.colours.iter().chain(free).cycle();
        let [red, green, blue] = *colours.nth(series).unwrap_or(&PALETTE[0]);
        RGBColor(red, green, blue)
    }

    /// The colour at this fraction of a scale.
    pub fn shade(&self, fraction: f64) -> RGBColor {
        let stops = match self.colours[..] {
            [] => &GRADIENT[..],
            [only] => &[[0xff; 3], only],
            _ => &self.colours,
        };
        let position = fraction.clamp(0.0, 1.0) * (stops.len() - 1) as f64;
        let stop = (position as usize).min(stops.len() - 2);
        let [red, green, blue] = [0, 1, 2].map(|channel| {
            let [from, to] = [stop, stop + 1].map(|stop| f64::from(stops[stop][channel]));
            (from + (to - from) * (position - stop as f64)).round() as u8
        });
        RGBColor(red, green, blue)
    }
}

pub(crate) fn parse_colour(text: &str) -> Result<[u8; 3]> {
    let digits = text.strip_prefix('#').unwrap_or(text);
    let is_hex = digits.len() == 6 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    match u32::from_str_radix(digits, 16).map(u32::to_be_bytes) {
        Ok([_, red, green, blue]) if is_hex => Ok([red, green, blue]),
        _ => Err(invalid!(
            "`{text}` is not a colour; write it like `#0072b2`"
        )),
    }
}

pub(crate) fn checked_limits(low: f64, high: f64) -> Result<Limits> {
    match low < high && (high - low).is_finite() {
        true => Ok((low, high)),
        false => Err(invalid!(
            "an axis cannot run from {low} to {high}; give two numbers, the lower first"
        )),
    }
}
