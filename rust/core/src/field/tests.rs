use std::sync::Arc;

use super::posterior::{Whitened, Workspace};
use super::*;
use crate::mcmc::gradient_error;
use crate::numeric::variates::{normals, stream};
use crate::parallel::Control;
use crate::scaling::Layout;

const SIZE: usize = 10;

fn surface(layout: Layout, spline: &Spline) -> Surface {
    let gaps = || layout.positions().map(|(j, h)| (j as f64 - h as f64) / 3.0);
    let dense: Vec<f32> = gaps().map(|gap| gap.abs() as f32).collect();
    let waves: Vec<f64> = (0..2 * (2 * SIZE - 1))
        .map(|i| (0.4 * i as f64).sin())
        .collect();
    Surface {
        layout,
        margins: spline.weights.clone(),
        offset: gaps().map(|gap| -gap * gap).collect(),
        features: Arc::new(Features::new(
            layout,
            &dense,
            &waves,
            &waves,
            vec![[0, 0], [0, 1], [1, 1]],
        )),
    }
}

/// A known margin against ranks, of which one is a single row.
fn data(spline: &Spline, last: f64) -> Data {
    let mut bands = Bands::default();
    for (low, high) in [(0.0, 0.3), (0.45, 0.45), (0.6, 1.0)] {
        spline.push_mean(&mut bands, low, high);
    }
    let order = OrderStatistics::new(&[0.0, 4e3, 8e3, 13e3], vec![[0, 1], [1, 1], [1, 2], [2, 3]]);
    let axes = [Axis::Known(bands), Axis::Ranked(spline.clone(), order)];
    Data::new(
        axes,
        &[0, 0, 1, 1, 2, 2],
        &[0, 2, 1, 2, 2, 3],
        &[3e3, 1e3, 1.0, 2e3, 1e3, last],
    )
}

#[test]
fn the_gradient_matches_finite_differences() {
    let breaks: Vec<f64> = (0..SIZE - 1)
        .map(|i| i as f64 / (SIZE - 2) as f64)
        .collect();
    let spline = Spline::new(&breaks);
    for band in [0, 3] {
        let (surface, fitted) = (
            Arc::new(surface(Layout::square(SIZE, band), &spline)),
            data(&spline, 5e3),
        );
        let scales = Scales::new(vec![-1.0; 4], &[0.5; 4], vec![3.0; 4], 1);
        let start = Start::At(vec![0.0; 4], vec![0.0], vec![0.0; surface.offset.len()]);
        let model = approximate(
            surface.clone(),
            scales,
            &fitted,
            start,
            f64::MIN,
            &Control::default(),
        )
        .unwrap();
        // On the data that were fitted, the gradient would be as small as the scaling's errors.
        let data = data(&spline, 1e3);
        let turn = faer::Mat::from_fn(4, 4, |i, j| f64::from((i + 1) % 4 == j));
        let mut target = Whitened {
            model: &model,
            given: &model.top,
            rotation: Some(&turn),
            correction: 0.0,
            data: &data,
            work: &mut Workspace::new(&surface, &data, model.point().to_vec()),
        };
        let position: Vec<f64> = normals(&mut stream(0), 6).iter().map(|x| 2.0 * x).collect();
        let error = gradient_error(&mut target, &position, 0.2);
        assert!(error < 0.02, "{error} with a band of {band}");
    }
}
