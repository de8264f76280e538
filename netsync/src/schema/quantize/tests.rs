use std::f64::consts::{FRAC_PI_2, PI};

use bevy_math::DQuat;
use fastrand::Rng;

use super::*;

/// The value that a receiver gets.
fn received<T>(quantizer: Quantizer<T>, value: T) -> T {
    quantizer.value(&quantizer.codes(&value).expect("the value is finite"))
}

/// A number from `-limit` to `limit`.
fn within(rng: &mut Rng, limit: f64) -> f64 {
    (rng.f64() * 2.0 - 1.0) * limit
}

#[test]
fn the_error_is_at_most_half_a_step() {
    let mut rng = Rng::with_seed(1);
    for step in [0.001, 0.01, 0.3, 1.0, 25.0] {
        for _ in 0..500 {
            let sent = DVec3::from_array(std::array::from_fn(|_| within(&mut rng, 1000.0)));
            let error = (received(quantizer(step), sent) - sent).abs().max_element();
            assert!(error <= step / 2.0 + 1e-9, "{sent} is off by {error} with a step of {step}");
        }
    }
}

#[test]
fn multiples_of_the_step_come_back_exactly() {
    for hundredths in -2000..=2000 {
        let text = format!("{hundredths}e-2");
        let double: f64 = text.parse().unwrap();
        let single: f32 = text.parse().unwrap();
        assert_eq!(received(quantizer(0.01), double), double);
        assert_eq!(received(quantizer(0.01), single), single);
    }
}

#[test]
fn huge_values_come_back_exactly() {
    for sent in [1e10, 1e14, 1e17, 1e30, f32::MAX] {
        assert_eq!(received(quantizer(0.01), sent), sent);
        assert_eq!(received(quantizer(0.01), -sent), -sent);
    }
    for sent in [WHOLE_FLOATS - 1.0, WHOLE_FLOATS, WHOLE_FLOATS + 1.0, 1e300, f64::MAX] {
        assert_eq!(received(quantizer(1.0), sent), sent);
        assert_eq!(received(quantizer(1.0), -sent), -sent);
    }
}

#[test]
fn nan_and_infinity_are_refused() {
    for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        assert_eq!(quantizer(0.01).codes(&bad), None);
        assert_eq!(f32::quantizer(None).codes(&bad), None);
        assert_eq!(quantizer(0.01).codes(&Vec3::new(1.0, 2.0, bad)), None);
        assert_eq!(quantizer(0.01).codes(&Quat::from_xyzw(bad, 0.0, 0.0, 1.0)), None);
    }
}

#[test]
fn angles_wrap_around() {
    let mut rng = Rng::with_seed(2);
    for precision in [None, Some(0.02), Some(1.0)] {
        let step = precision.unwrap_or(TAU / 65_536.0);
        for _ in 0..500 {
            let sent = within(&mut rng, 100.0);
            let got = received(f64::quantizer(precision), sent);
            assert!(got.abs() <= PI + 1e-9, "{sent} arrived as {got}");
            let chord = (DVec2::from_angle(got) - DVec2::from_angle(sent)).length();
            assert!(chord <= step / 2.0 + 1e-9, "{sent} arrived as {got}");
        }
    }
}

#[test]
fn minus_pi_and_pi_are_one_angle() {
    for precision in [None, Some(0.02), Some(1.0)] {
        let quantizer = f64::quantizer(precision);
        for half_turn in [-PI, -PI + 1e-6, PI - 1e-6, 3.0 * PI] {
            assert_eq!(quantizer.codes(&half_turn), quantizer.codes(&PI));
        }
        assert!((received(quantizer, -PI) - PI).abs() < 1e-12);
        assert!((received(quantizer, -FRAC_PI_2) + FRAC_PI_2).abs() < 1e-12);
    }
}

#[test]
fn rotations_arrive_within_their_precision() {
    let mut rng = Rng::with_seed(3);
    for precision in [0.001, 0.005, 0.1] {
        for _ in 0..500 {
            let sent =
                DQuat::from_array(std::array::from_fn(|_| within(&mut rng, 1.0))).normalize();
            let got = received(quantizer(precision), sent.as_quat());
            assert!(got.is_normalized());
            let error = got.as_dquat().normalize().angle_between(sent);
            assert!(error <= precision, "{sent} is off by {error} at a precision of {precision}");
        }
    }
}

#[test]
fn integers_round_and_clamp_to_their_type() {
    assert_eq!(received(quantizer(10.0), 14_u8), 10);
    assert_eq!(received(quantizer(10.0), -16_i16), -20);
    // The nearest multiples are 260 and -130.
    assert_eq!(received(quantizer(10.0), u8::MAX), u8::MAX);
    assert_eq!(received(quantizer(10.0), i8::MIN), i8::MIN);
    assert_eq!(received(quantizer(1.0), u32::MAX), u32::MAX);
    assert_eq!(quantizer::<u16>(1.0).value(&[-5]), 0);
}

#[test]
fn any_codes_from_a_peer_decode_without_a_panic() {
    let mut rng = Rng::with_seed(4);
    let mut codes = vec![0, i64::MIN, i64::MAX, 1 << 52, -(1 << 52)];
    codes.extend((0..500).map(|_| rng.i64(..) >> rng.u32(0..64)));
    for step in [1e-6, 0.01, 1000.0] {
        for &code in &codes {
            let codes = [code, !code, code / 2];
            // A receiver encodes the value again to compare it, so that must not panic either.
            for quantizer in [quantizer(step), f32::quantizer(Some(step))] {
                quantizer.codes(&quantizer.value(&codes));
            }
            quantizer(step).codes(&quantizer::<DVec3>(step).value(&codes));
            quantizer(step).codes(&quantizer::<i32>(step).value(&codes));
            assert!(quantizer::<Quat>(step).value(&codes).is_normalized());
        }
    }
}

#[test]
fn a_rotation_of_about_half_a_turn_keeps_its_codes_once_it_is_rounded() {
    let mut rng = fastrand::Rng::with_seed(1);
    let steps = Steps::new(0.005);
    let codes_of = |rotation: Quat| {
        let mut codes = [0; 3];
        rotation.to_codes(steps, &mut codes).unwrap();
        codes
    };
    for round in 0..2000 {
        let random = Vec3::from_array([(); 3].map(|()| rng.f32() - 0.5)).normalize();
        let axis = [random, Vec3::Y, Vec3::NEG_X][round % 3];
        let rotation = Quat::from_axis_angle(axis, std::f32::consts::PI + rng.f32() * 0.01 - 0.005);
        let codes = codes_of(rotation);
        let rounded = Quat::from_codes(&codes, steps);
        assert_eq!([codes_of(rounded), codes_of(-rounded)], [codes; 2], "{rotation}");
        assert!(rounded.angle_between(rotation) < 0.005, "{rotation}");
    }
}
