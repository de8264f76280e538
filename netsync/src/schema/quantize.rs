//! Quantizing: rounding a value to multiples of a step, so that it takes fewer bits.
//!
//! A *code* is the whole number that is sent for one number of the value. It is normally the count
//! of steps from zero. A vector has a code for each axis.

#[cfg(test)]
mod tests;

use std::f64::consts::TAU;

use bevy_math::{DVec2, DVec3, Quat, Vec2, Vec3, Vec3A, Vec4};

use crate::wire::codes::MAX_CODES;

/// The evenly spaced values that a quantized field can take.
#[derive(Clone, Copy)]
pub struct Steps {
    /// Dividing by this is exact where multiplying by a step such as 0.01 is not.
    steps_per_unit: f64,
    /// Whether the values are angles, which repeat after a full turn.
    wraps: bool,
}

/// Every `f64` of this size or more is a whole number. Past this many steps, a code counts the
/// floats that follow instead of the steps, so that any finite count has a code.
const WHOLE_FLOATS: f64 = (1_u64 << 52) as f64;

/// The steps in a full turn of an angle that has no `precision`.
const DEFAULT_STEPS_PER_TURN: f64 = 65_536.0;

/// The limit on a received quaternion's parameters. Those of a real rotation are at most one, but a
/// peer could send some that overflow when they are squared.
const MAX_ROTATION_PARAMETER: f32 = 2.0;

impl Steps {
    /// The multiples of `precision`.
    pub(crate) fn new(precision: f64) -> Self {
        Self { steps_per_unit: 1.0 / precision, wraps: false }
    }

    /// The steps of an angle in radians. They may be finer than `precision`, so that a quarter turn
    /// is a whole number of them.
    pub(crate) fn angle(precision: Option<f64>) -> Self {
        let steps_per_turn = match precision {
            Some(precision) => (TAU / precision / 4.0).ceil() * 4.0,
            None => DEFAULT_STEPS_PER_TURN,
        };
        Self { steps_per_unit: steps_per_turn / TAU, wraps: true }
    }

    /// Returns the code of the nearest step, or `None` if the count of steps is not finite.
    #[inline]
    fn code(self, value: f64) -> Option<i64> {
        let count = value * self.steps_per_unit;
        if self.wraps {
            self.angle_code(value)
        } else if count.abs() < WHOLE_FLOATS {
            Some(nearest(count))
        } else {
            huge_code(count)
        }
    }

    fn angle_code(self, radians: f64) -> Option<i64> {
        if !radians.is_finite() {
            return None;
        }
        let code = nearest(wrap(radians) * self.steps_per_unit);
        // -π and π are the same angle, so both get the code of π.
        let is_minus_pi = (code as f64 - 0.5) / self.steps_per_unit < -TAU / 2.0;
        Some(if is_minus_pi { code.saturating_neg() } else { code })
    }

    /// The number that a code stands for. It need not be finite if a peer made the code up.
    #[inline]
    fn value(self, code: i64) -> f64 {
        let count = match code.unsigned_abs().checked_sub(WHOLE_FLOATS as u64) {
            None => code as f64,
            Some(beyond) => f64::from_bits(WHOLE_FLOATS.to_bits() + beyond).copysign(code as f64),
        };
        count / self.steps_per_unit
    }

    /// The steps for a quaternion's parameters, which change by at least a quarter of the angle.
    fn for_rotation(self) -> Self {
        Self { steps_per_unit: self.steps_per_unit * 4.0, ..self }
    }
}

/// The code for a count of steps that is at least [`WHOLE_FLOATS`] in size.
fn huge_code(count: f64) -> Option<i64> {
    if !count.is_finite() {
        return None;
    }
    // Consecutive floats have consecutive bit patterns.
    let beyond = count.abs().to_bits() - WHOLE_FLOATS.to_bits();
    Some((WHOLE_FLOATS as i64 + beyond as i64) * count.signum() as i64)
}

/// Rounds to the nearest whole number. It avoids `round`, which is a library call on most targets.
#[inline]
fn nearest(number: f64) -> i64 {
    (number + 0.5_f64.copysign(number)) as i64
}

/// The same angle, from -π to π.
pub(crate) fn wrap(radians: f64) -> f64 {
    radians - (radians / TAU).round() * TAU
}

/// The type of a field with `precision`.
#[diagnostic::on_unimplemented(
    message = "`precision` doesn't apply to `{Self}`",
    label = "needs a float, a vector of floats, a `Quat`, or an integer of up to 32 bits",
    note = "remove `precision`, or split the value into such fields"
)]
pub trait Quantize: Sized {
    /// How many codes one value turns into.
    const CODES: usize;
    /// About how many bytes those take in a block. Most codes are far under three.
    const BYTES: usize = (5 * Self::CODES).div_ceil(2);
    /// Fills `codes`. Returns `None` if the value holds NaN or infinity.
    fn to_codes(&self, steps: Steps, codes: &mut [i64]) -> Option<()>;
    /// The value that `codes` stand for.
    fn from_codes(codes: &[i64], steps: Steps) -> Self;

    /// Whether the two values are at most half a step apart.
    fn is_near(&self, other: &Self, steps: Steps) -> bool {
        const PARTS: u64 = 1024;
        let fine = Steps { steps_per_unit: steps.steps_per_unit * PARTS as f64, ..steps };
        let (mut ours, mut theirs) = ([0; MAX_CODES], [0; MAX_CODES]);
        self.to_codes(fine, &mut ours).is_some()
            && other.to_codes(fine, &mut theirs).is_some()
            && ours.iter().zip(theirs).all(|(ours, theirs)| ours.abs_diff(theirs) <= PARTS / 2)
    }
}

macro_rules! vectors {
    ($($ty:ty: [$float:ty; $len:literal],)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Quantize for $ty {
            const CODES: usize = $len;

            #[inline]
            fn to_codes(&self, steps: Steps, codes: &mut [i64]) -> Option<()> {
                for (code, part) in codes.iter_mut().zip(self.to_array()) {
                    *code = steps.code(part.into())?;
                }
                Some(())
            }

            #[inline]
            fn from_codes(codes: &[i64], steps: Steps) -> Self {
                Self::from_array(std::array::from_fn(|axis| steps.value(codes[axis]) as $float))
            }
        }
    )*};
}

vectors! {
    Vec2: [f32; 2], Vec3: [f32; 3], Vec3A: [f32; 3], Vec4: [f32; 4], DVec2: [f64; 2], DVec3: [f64; 3],
}

/// The type of a field with `angle`.
#[diagnostic::on_unimplemented(
    message = "`angle` doesn't apply to `{Self}`",
    label = "needs an `f32` or an `f64`, in radians",
    note = "a `Quat` needs no `angle`"
)]
pub trait Angle: Sized {
    /// Returns a quantizer that wraps around after a full turn.
    fn quantizer(precision: Option<f64>) -> Quantizer<Self>;
    /// Interpolates the short way round.
    fn turn(&self, to: &Self, t: f32) -> Self;
}

macro_rules! floats {
    ($($float:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Quantize for $float {
            const CODES: usize = 1;

            fn to_codes(&self, steps: Steps, codes: &mut [i64]) -> Option<()> {
                codes[0] = steps.code((*self).into())?;
                Some(())
            }

            fn from_codes(codes: &[i64], steps: Steps) -> Self {
                steps.value(codes[0]) as Self
            }
        }

        #[diagnostic::do_not_recommend]
        impl Angle for $float {
            fn quantizer(precision: Option<f64>) -> Quantizer<Self> {
                Quantizer::new(Steps::angle(precision))
            }

            fn turn(&self, to: &Self, t: f32) -> Self {
                let from = f64::from(*self);
                let to = f64::from(*to);
                wrap(from + wrap(to - from) * f64::from(t)) as Self
            }
        }
    )*};
}

floats!(f32, f64);

/// Implements [`Quantize`] for integer types whose every value an `f64` holds exactly.
macro_rules! integers {
    ($($integer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Quantize for $integer {
            const CODES: usize = 1;

            fn to_codes(&self, steps: Steps, codes: &mut [i64]) -> Option<()> {
                f64::from(*self).to_codes(steps, codes)
            }

            fn from_codes(codes: &[i64], steps: Steps) -> Self {
                nearest(steps.value(codes[0])).clamp(Self::MIN.into(), Self::MAX.into()) as Self
            }
        }
    )*};
}

integers!(u8, u16, u32, i8, i16, i32);

/// A rotation is sent as its modified Rodrigues parameters. They are three numbers, and a turn
/// about one axis changes only one of them.
#[diagnostic::do_not_recommend]
impl Quantize for Quat {
    const CODES: usize = 3;

    #[inline]
    fn to_codes(&self, steps: Steps, codes: &mut [i64]) -> Option<()> {
        // `q` and `-q` are the same rotation. The sign picks the one with the smaller parameters.
        let scale = (self.length() + self.w.abs()).copysign(self.w);
        let parameters = Vec3A::from_vec4((*self).into()) / scale;
        let steps = steps.for_rotation();
        parameters.to_codes(steps, codes)?;
        keep_within_half_a_turn(parameters, steps, codes);
        Some(())
    }

    #[inline]
    fn from_codes(codes: &[i64], steps: Steps) -> Self {
        let step = steps.for_rotation().steps_per_unit.recip() as f32;
        let parameters = Vec3A::new(codes[0] as f32, codes[1] as f32, codes[2] as f32) * step;
        let limit = Vec3A::splat(MAX_ROTATION_PARAMETER);
        let parameters = parameters.clamp(-limit, limit);
        let squared = parameters.length_squared();
        Self::from_vec4((2.0 * parameters).extend(1.0 - squared) / (1.0 + squared))
    }

    fn is_near(&self, other: &Self, steps: Steps) -> bool {
        // For a small angle this is as good as `angle_between`, which loses it to rounding.
        let angle = 2.0 * (*self - *other).length().min((*self + *other).length());
        f64::from(angle) * steps.steps_per_unit <= 0.5
    }
}

/// Codes for over half a turn would stand for a rotation that has other codes, and so would never count as
/// unchanged. These are rounded towards zero instead, which is no coarser, as steps are twice as fine there.
#[inline]
fn keep_within_half_a_turn(parameters: Vec3A, steps: Steps, codes: &mut [i64]) {
    let half_a_turn = steps.steps_per_unit.powi(2);
    // This covers the rounding of `f32`.
    let tolerance = half_a_turn * 1e-6;
    let excess = |codes: &[i64]| {
        let squared: f64 = codes.iter().map(|&code| (code as f64).powi(2)).sum();
        squared - half_a_turn
    };
    if excess(codes) < -tolerance {
        return;
    }
    if excess(codes) > tolerance {
        for (code, parameter) in codes.iter_mut().zip(parameters.to_array()) {
            *code = (f64::from(parameter) * steps.steps_per_unit) as i64;
        }
    }
    // Exactly half a turn is the same either way round.
    if excess(codes) >= -tolerance && codes.iter().find(|&&code| code != 0) < Some(&0) {
        for code in codes {
            *code = -*code;
        }
    }
}

/// A type's [`Quantize`] functions and its steps, for code that has no such bound on `T`.
pub struct Quantizer<T> {
    /// How many codes one value turns into.
    pub(crate) len: usize,
    pub(crate) bytes: usize,
    steps: Steps,
    to_codes: fn(&T, Steps, &mut [i64]) -> Option<()>,
    from_codes: fn(&[i64], Steps) -> T,
    is_near: fn(&T, &T, Steps) -> bool,
}

impl<T> Clone for Quantizer<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Quantizer<T> {}

impl<T> Quantizer<T> {
    fn new(steps: Steps) -> Self
    where
        T: Quantize,
    {
        Self {
            len: T::CODES,
            bytes: T::BYTES,
            steps,
            to_codes: T::to_codes,
            from_codes: T::from_codes,
            is_near: T::is_near,
        }
    }

    /// Returns the value's codes followed by zeros, or `None` if it is not finite.
    #[inline]
    pub(crate) fn codes(&self, value: &T) -> Option<[i64; MAX_CODES]> {
        let mut codes = [0; MAX_CODES];
        self.write_codes(value, &mut codes[..self.len])?;
        Some(codes)
    }

    /// Fills `codes`, which has `len` elements. Returns `None` if the value is not finite.
    #[inline]
    pub(crate) fn write_codes(&self, value: &T, codes: &mut [i64]) -> Option<()> {
        (self.to_codes)(value, self.steps, codes)
    }

    /// The value that `codes` stand for.
    pub(crate) fn value(&self, codes: &[i64]) -> T {
        (self.from_codes)(codes, self.steps)
    }

    pub(crate) fn is_near(&self, a: &T, b: &T) -> bool {
        (self.is_near)(a, b, self.steps)
    }

    pub(crate) fn is_for_angles(&self) -> bool {
        self.steps.wraps
    }
}

/// The quantizer of a field with `precision = step`.
pub fn quantizer<T: Quantize>(precision: f64) -> Quantizer<T> {
    Quantizer::new(Steps::new(precision))
}
