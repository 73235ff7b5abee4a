// The SIR model of benchmarks/equations.py.
functions {
  vector change(real t, vector x, real beta, real gamma) {
    real infections = beta * x[1] * x[2] / 763;
    return [-infections, infections - gamma * x[2]]';
  }
}
data {
  int days;
  array[days] int in_bed;
}
parameters {
  real<lower=0> beta;
  real<lower=0> gamma;
  real<lower=0> noise;
}
model {
  array[days] vector[2] x = ode_rk45(change, [762, 1]', 0, linspaced_array(days, 1, days), beta, gamma);
  beta ~ normal(2, 1);
  gamma ~ normal(0.4, 0.5);
  noise ~ exponential(5);
  in_bed ~ neg_binomial_2(x[:, 2], 1 / noise);
}
