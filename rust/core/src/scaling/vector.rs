//! Loops over slices, written so that they vectorise inside a `multiversion` caller.

const LANES: usize = 8;

/// The inner product, summed in an order that does not depend on the processor.
#[inline(always)]
pub fn dot<T: Copy + Into<f64>>(x: &[T], y: &[f64]) -> f64 {
    let (x_blocks, x_rest) = x.as_chunks::<LANES>();
    let (y_blocks, y_rest) = y[..x.len()].as_chunks::<LANES>();
    let mut s = [0.0; LANES];
    for (a, b) in x_blocks.iter().zip(y_blocks) {
        for lane in 0..LANES {
            s[lane] += a[lane].into() * b[lane];
        }
    }
    let rest: f64 = x_rest.iter().zip(y_rest).map(|(&a, b)| a.into() * b).sum();
    let half: [f64; 4] = std::array::from_fn(|lane| s[lane] + s[lane + 4]);
    (half[0] + half[2]) + (half[1] + half[3]) + rest
}

/// Adds `factor * x` to `y`.
#[inline(always)]
pub fn add_scaled<T: Copy + Into<f64>>(y: &mut [f64], factor: f64, x: &[T]) {
    for (y, &x) in y.iter_mut().zip(x) {
        *y += factor * x.into();
    }
}
