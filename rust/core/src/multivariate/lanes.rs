//! Single-precision vectors, whose operations compile to one instruction each.

use std::ops::{Add, Div, Mul, Sub};

pub const LANES: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Lanes(pub [f32; LANES]);

/// 2 to a power of at most 0, to seven digits, or four if `ROUGH`. A power below -100 counts as -100.
#[inline(always)]
pub fn exp2<const ROUGH: bool>(x: f32) -> f32 {
    // Adding ROUND leaves the nearest integer in the low bits. The polynomials are minimax.
    const ROUND: f32 = 1.5 * (1 << 23) as f32;
    let x = if x > -100.0 { x } else { -100.0 };
    let rounded = x + ROUND;
    let r = x - (rounded - ROUND);
    let series = if ROUGH {
        0.999_928_1 + r * (0.693_261 + r * (0.242_611_1 + r * 0.055_171_67))
    } else {
        let high = 0.055_507_135 + r * (0.009_675_549 + r * 0.001_327_649_5);
        (1.000_000_1 + r * 0.693_146_94) + r * r * (0.240_221_2 + r * high)
    };
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

impl Lanes {
    #[inline(always)]
    pub fn of(entry: impl Fn(usize) -> f32) -> Self {
        let mut lanes = [0.0; LANES];
        for (i, lane) in lanes.iter_mut().enumerate() {
            *lane = entry(i);
        }
        Self(lanes)
    }

    #[inline(always)]
    pub fn map(self, function: impl Fn(f32) -> f32) -> Self {
        Self::of(|i| function(self.0[i]))
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        let half: [f64; 4] =
            std::array::from_fn(|i| f64::from(self.0[i]) + f64::from(self.0[i + 4]));
        (half[0] + half[2]) + (half[1] + half[3])
    }

    /// The standard normal mass beyond the absolute value, and the density, to six digits.
    #[inline(always)]
    pub fn normal_tail(self) -> (Self, Self) {
        // A minimax polynomial in t for the mass over exp(-x² / 2), out to x = 11.
        const RATIO: [f32; 8] = [
            0.037_339_98,
            -0.164_201_35,
            0.218_549_36,
            -0.065_075_02,
            0.134_702_83,
            0.098_007_67,
            0.121_068_5,
            0.119_608_03,
        ];
        let x = self.map(|x| if x.abs() < 11.0 { x.abs() } else { 11.0 });
        let (t, mut ratio) = (x.map(|x| (1.0 + 0.3 * x).recip()), Self::default());
        for coefficient in RATIO {
            ratio = (ratio + coefficient) * t;
        }
        let height = (x * x * (-0.5 * std::f32::consts::LOG2_E)).map(exp2::<false>);
        (height * ratio, height * 0.398_942_3)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl $name for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::of(|i| self.0[i].$method(other.0[i]))
            }
        }

        impl $name<f32> for Lanes {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                Self::of(|i| self.0[i].$method(other))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

#[cfg(test)]
mod tests {
    use super::super::normal;
    use super::*;

    #[test]
    fn the_normal_tail_is_right_far_out() {
        for x in (0..850).map(|i| i as f32 / 100.0) {
            let (mass, density) = Lanes([-x; LANES]).normal_tail();
            let (exact, slope) = normal::tail(x.into());
            assert!((f64::from(mass.0[0]) / exact - 1.0).abs() < 1e-5);
            assert!((f64::from(density.0[0]) / slope - 1.0).abs() < 1e-4);
        }
    }
}
