package millrace.bench;

/** The arithmetic of bench/internal/trial, which explains it. */
final class Trial {
  static final long SEED = 1L << 40, EPOCH = 1_700_000_000_000L;

  static long mix(long n) {
    long x = n * 0x9e3779b97f4a7c15L;
    x = (x ^ x >>> 30) * 0xbf58476d1ce4e5b9L;
    x = (x ^ x >>> 27) * 0x94d049bb133111ebL;
    return x ^ x >>> 31;
  }

  static long below(long random, long n) {
    return (random >>> 32) * n >>> 32;
  }

  static long hash(long a, long b, long c, long d) {
    return mix(((a * 1000003 + b) * 1000003 + c) * 1000003 + d);
  }

  static long text(String s) {
    return (long) s.length() << 8 | s.charAt(s.length() - 1);
  }

  static long time(long n) {
    return EPOCH + n / 100;
  }
}
