/* The running example in C, written for this one law and these five estimators.

   Build: cc -O3 -march=native -ffast-math c_loop.c -lm -o c_loop
   Usage: c_loop REPLICATES SEED SIZE...   prints each estimator's performance
          c_loop < TABLE                   prints the estimates and errors of one table

   A table is doubles, column by column: W1, W2, W3, V1, V2, A, Y. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define P 6
#define MOST_ROWS 2056
#define LANES 8
#define TRUE_ATE 0.0798781195
#define CLIP 0.01
#define BOUND 0.0005
#define EACH_ROW for (int i = 0; i < n; i++)
#define EACH_TERM(j) _Pragma("GCC unroll 6") for (int j = 0; j < P; j++)
#define X(j) (j ? x[j][i] : 1)
#define COLUMN static double __attribute__((aligned(64)))

enum { NAIVE, G_COMPUTATION, IPW, AIPW, TMLE, ESTIMATORS };
static const char *NAMES[] = {"naive", "g_computation", "ipw", "aipw", "tmle"};

COLUMN x[P][MOST_ROWS + LANES], a[MOST_ROWS], y[MOST_ROWS];
COLUMN uniform[MOST_ROWS + 2 * LANES], noise[MOST_ROWS + LANES], work[MOST_ROWS];
COLUMN g[MOST_ROWS], variance[MOST_ROWS], in_arm[MOST_ROWS], potential[MOST_ROWS];
COLUMN weight[MOST_ROWS], q[MOST_ROWS], odds_against[MOST_ROWS], slope[MOST_ROWS];
COLUMN influence[ESTIMATORS][MOST_ROWS];
static uint64_t state[4][LANES];

/* SplitMix64 fills the state of eight xoshiro256+ generators, which run side by side. */
static void set_seed(uint64_t seed) {
  for (int i = 0; i < 4 * LANES; i++) {
    uint64_t v = seed += 0x9e3779b97f4a7c15;
    v = (v ^ v >> 30) * 0xbf58476d1ce4e5b9;
    v = (v ^ v >> 27) * 0x94d049bb133111eb;
    state[i / LANES][i % LANES] = v ^ v >> 31;
  }
}

static void draw_uniforms(int n) {
  for (int i = 0; i < n; i += LANES)
    for (int k = 0; k < LANES; k++) {
      uint64_t bits = state[0][k] + state[3][k], shifted = state[1][k] << 17;
      state[2][k] ^= state[0][k];
      state[3][k] ^= state[1][k];
      state[1][k] ^= state[2][k];
      state[0][k] ^= state[3][k];
      state[2][k] ^= shifted;
      state[3][k] = state[3][k] << 45 | state[3][k] >> 19;
      uniform[i + k] = ((int64_t)(bits >> 12) + 0.5) * 0x1p-52;
    }
}

/* Box and Muller's method. Separate loops let the compiler use vector cosines and sines. */
static void draw_normals(double *restrict out, int count) {
  int n = (count + 1) / 2;
  draw_uniforms(2 * n);
  EACH_ROW work[i] = sqrt(-2 * log(uniform[i]));
  EACH_ROW out[i] = work[i] * cos(2 * M_PI * uniform[n + i]);
  EACH_ROW out[n + i] = work[i] * sin(2 * M_PI * uniform[n + i]);
}

static inline double expit(double v) { return 1 / (1 + exp(-v)); }
static inline double clip(double v, double margin) { return fmin(fmax(v, margin), 1 - margin); }

static double dot(const double *first, const double *second, int n) {
  double total = 0;
  EACH_ROW total += first[i] * second[i];
  return total;
}

static double sum(const double *values, int n) {
  double total = 0;
  EACH_ROW total += values[i];
  return total;
}

static double standard_error(const double *values, int n, int ddof) {
  double mean = sum(values, n) / n;
  return sqrt((dot(values, values, n) / n - mean * mean) / (n - ddof));
}

static void predict(const double *b, double *restrict out, int n) {
  EACH_ROW out[i] =
      b[0] + b[1] * x[1][i] + b[2] * x[2][i] + b[3] * x[3][i] + b[4] * x[4][i] + b[5] * x[5][i];
}

/* Put the factor of X'VX in `lower`. */
static void cholesky(const double *v, double lower[P][P], int n) {
  double gram[P][P] = {0};
  EACH_ROW EACH_TERM(j) EACH_TERM(k) if (k <= j) gram[j][k] += v[i] * X(j) * X(k);
  EACH_TERM(j) EACH_TERM(k) lower[j][k] = gram[j][k];
  for (int j = 0; j < P; j++)
    for (int k = 0; k <= j; k++) {
      double rest = lower[j][k];
      for (int m = 0; m < k; m++) rest -= lower[j][m] * lower[k][m];
      lower[j][k] = j == k ? sqrt(rest) : rest / lower[k][k];
    }
}

/* b = (LL')^-1 X'v. */
static void solve(double lower[P][P], const double *v, double *b, int n) {
  double product[P] = {0};
  EACH_ROW EACH_TERM(j) product[j] += v[i] * X(j);
  EACH_TERM(j) b[j] = product[j];
  for (int j = 0; j < P; j++) {
    for (int m = 0; m < j; m++) b[j] -= lower[j][m] * b[m];
    b[j] /= lower[j][j];
  }
  for (int j = P - 1; j >= 0; j--) {
    for (int m = j + 1; m < P; m++) b[j] -= lower[m][j] * b[m];
    b[j] /= lower[j][j];
  }
}

static void generate(int n) {
  for (int j = 1; j < 4; j++) draw_normals(x[j], n);
  draw_uniforms(n);
  EACH_ROW x[4][i] = uniform[i] < 1. / 3;
  draw_uniforms(n);
  EACH_ROW x[5][i] = uniform[i] < .5;
  draw_uniforms(n);
  EACH_ROW a[i] = uniform[i] < clip(expit(.8 * x[1][i]), CLIP);
  draw_normals(noise, n);
  EACH_ROW {
    double linear = -5 * a[i] * (x[1][i] - 1) + 3 * (1 - a[i]) * (x[2][i] + .5);
    y[i] = .5 * expit(linear) + .5 * expit(x[3][i]) + noise[i] / 25;
  }
}

/* Put a logistic regression's means in `g`, and its information's factor in `lower`. */
static void fit_propensity(double lower[P][P], int n) {
  double b[P] = {0}, step[P] = {1};
  for (int iteration = 0; iteration < 50; iteration++) {
    predict(b, work, n);
    EACH_ROW g[i] = expit(work[i]);
    if (dot(step, step, P) < 1e-12) break;
    EACH_ROW {
      work[i] = a[i] - g[i];
      variance[i] = g[i] * (1 - g[i]);
    }
    cholesky(variance, lower, n);
    solve(lower, work, step, n);
    EACH_TERM(j) b[j] += step[j];
  }
}

/* Put TMLE's fluctuation of q in `work`. */
static void target(double low, double span, int n) {
  double epsilon = 0;
  EACH_ROW odds_against[i] = 1 / clip((q[i] - low) / span, BOUND) - 1;
  for (int iteration = 0; iteration < 50; iteration++) {
    double score = 0, information = 0;
    EACH_ROW {
      double mean = 1 / (1 + odds_against[i] * exp(-epsilon * weight[i]));
      score += weight[i] * ((y[i] - low) / span - mean);
      information += weight[i] * weight[i] * mean * (1 - mean);
    }
    epsilon += fmin(fmax(score / information, -.2), .2);
    if (fabs(score / information) < 1e-6) break;
  }
  EACH_ROW work[i] = low + span / (1 + odds_against[i] * exp(-epsilon * potential[i]));
}

static void analyse(int n, double *value, double *error) {
  double b[P], lower_g[P][P], lower_q[P][P], low = y[0], high = y[0], welch_variance = 0;
  for (int e = 0; e < ESTIMATORS; e++) {
    value[e] = 0;
    memset(influence[e], 0, n * sizeof(double));
  }
  memset(slope, 0, n * sizeof(double));
  EACH_ROW {
    x[0][i] = 1;
    low = fmin(low, y[i]);
    high = fmax(high, y[i]);
  }
  fit_propensity(lower_g, n);
  for (int arm = 0; arm < 2; arm++) {
    double sign = 2 * arm - 1;
    EACH_ROW {
      in_arm[i] = 1 - arm + sign * a[i];
      potential[i] = 1 / (1 - arm + sign * clip(g[i], CLIP));
      weight[i] = in_arm[i] * potential[i];
      work[i] = in_arm[i] * y[i];
    }

    double size = sum(in_arm, n), mean = sum(work, n) / size;
    value[NAIVE] += sign * mean;
    welch_variance += (dot(work, y, n) / size - mean * mean) / (size - 1);

    cholesky(in_arm, lower_q, n);
    solve(lower_q, work, b, n);
    predict(b, q, n);
    solve(lower_q, x[0], b, n);
    predict(b, work, n);
    value[G_COMPUTATION] += sign * sum(q, n) / n;
    EACH_ROW influence[G_COMPUTATION][i] += sign * (q[i] + in_arm[i] * (y[i] - q[i]) * work[i]);

    double mean_weight = sum(weight, n) / n;
    mean = dot(weight, y, n) / n / mean_weight;
    value[IPW] += sign * mean;
    EACH_ROW {
      double term = weight[i] * (y[i] - mean) / mean_weight;
      influence[IPW][i] += sign * term;
      slope[i] += g[i] > CLIP && g[i] < 1 - CLIP ? term * (1 - 1 / potential[i]) : 0;
      influence[AIPW][i] += sign * (q[i] + weight[i] * (y[i] - q[i]));
    }

    target(low, high - low, n);
    value[TMLE] += sign * sum(work, n) / n;
    EACH_ROW influence[TMLE][i] += sign * (work[i] + weight[i] * (y[i] - work[i]));
  }
  solve(lower_g, slope, b, n);
  predict(b, work, n);
  EACH_ROW influence[IPW][i] -= (a[i] - g[i]) * work[i];
  value[AIPW] = sum(influence[AIPW], n) / n;
  error[NAIVE] = sqrt(welch_variance);
  for (int e = 1; e < ESTIMATORS; e++) error[e] = standard_error(influence[e], n, e == TMLE);
}

static void print_performance(int replicates, int n) {
  double value[ESTIMATORS], error[ESTIMATORS];
  double total[ESTIMATORS] = {0}, squares[ESTIMATORS] = {0}, covered[ESTIMATORS] = {0};
  for (int replicate = 0; replicate < replicates; replicate++) {
    generate(n);
    analyse(n, value, error);
    for (int e = 0; e < ESTIMATORS; e++) {
      double miss = value[e] - TRUE_ATE;
      total[e] += miss;
      squares[e] += miss * miss;
      covered[e] += fabs(miss) <= 1.959964 * error[e];
    }
  }
  for (int e = 0; e < ESTIMATORS; e++)
    printf("%d %s %g %g %g\n", n, NAMES[e], total[e] / replicates, sqrt(squares[e] / replicates),
           covered[e] / replicates);
}

static void print_estimates(void) {
  static double table[7 * MOST_ROWS];
  double value[ESTIMATORS], error[ESTIMATORS];
  double *columns[] = {x[1], x[2], x[3], x[4], x[5], a, y};
  int n = fread(table, sizeof(double), 7 * MOST_ROWS, stdin) / 7;
  for (int j = 0; j < 7; j++) memcpy(columns[j], table + j * n, n * sizeof(double));
  analyse(n, value, error);
  for (int e = 0; e < ESTIMATORS; e++) printf("%s %.17g %.17g\n", NAMES[e], value[e], error[e]);
}

int main(int argc, char **argv) {
  if (argc < 3) {
    print_estimates();
    return 0;
  }
  set_seed(atoi(argv[2]));
  for (int k = 3; k < argc; k++) {
    int n = atoi(argv[k]);
    if (n > MOST_ROWS) {
      fprintf(stderr, "a size may be at most %d\n", MOST_ROWS);
      return 2;
    }
    print_performance(atoi(argv[1]), n);
  }
}
