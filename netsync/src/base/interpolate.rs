//! The values between two samples.

use bevy_math::{DVec2, DVec3, Quat, Rot2, Vec2, Vec3, Vec3A, Vec4, vec2};
use bevy_transform::components::Transform;

/// A type that a `#[sync(interpolate)]` field, or a [`Tween`](crate::Tween), can have.
///
/// ```
/// # use netsync::prelude::*;
/// struct Ring {
///     radius: f32,
/// }
///
/// impl Interpolate for Ring {
///     fn interpolate(&self, to: &Self, t: f32) -> Self {
///         Self { radius: self.radius.interpolate(&to.radius, t) }
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be interpolated",
    label = "needs `Interpolate`",
    note = "implement `netsync::Interpolate` for it, or use `unreliable` in place of `interpolate`"
)]
pub trait Interpolate {
    /// The value at `t`, where 0 is `self` and 1 is `to`. While a packet is late, `t` is above 1.
    fn interpolate(&self, to: &Self, t: f32) -> Self;
}

/// Implements linear interpolation for types that are made of `$float`.
macro_rules! linear {
    ($float:ty: $($ty:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Interpolate for $ty {
            fn interpolate(&self, to: &Self, t: f32) -> Self {
                // Unlike a weighted sum, this keeps a part that doesn't change exactly as it is.
                let between = *self + (*to - *self) * <$float>::from(t);
                if between.is_finite() { between } else { *to }
            }
        }
    )*};
}

linear!(f32: f32, Vec2, Vec3, Vec3A, Vec4);
linear!(f64: f64, DVec2, DVec3);

#[diagnostic::do_not_recommend]
impl Interpolate for Quat {
    fn interpolate(&self, to: &Self, t: f32) -> Self {
        // An owner may send any four numbers, and `slerp` needs a length of one.
        let unit =
            |quat: &Self| Vec4::from(*quat).try_normalize().map_or(Self::IDENTITY, Self::from_vec4);
        if self == to { *self } else { unit(self).slerp(unit(to), t).normalize() }
    }
}

#[diagnostic::do_not_recommend]
impl Interpolate for Rot2 {
    fn interpolate(&self, to: &Self, t: f32) -> Self {
        // An owner may send any two numbers, which need not be a cosine and a sine.
        let unit =
            |rotation: &Self| vec2(rotation.cos, rotation.sin).try_normalize().unwrap_or(Vec2::X);
        let from = unit(self);
        let to = unit(to);
        Self::radians(from.to_angle() + from.angle_to(to) * t)
    }
}

#[diagnostic::do_not_recommend]
impl Interpolate for Transform {
    fn interpolate(&self, to: &Self, t: f32) -> Self {
        Self {
            translation: self.translation.interpolate(&to.translation, t),
            rotation: self.rotation.interpolate(&to.rotation, t),
            scale: self.scale.interpolate(&to.scale, t),
        }
    }
}
