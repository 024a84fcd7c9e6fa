import java.io.InputStream;
import java.lang.invoke.*;
import java.util.function.LongUnaryOperator;

// Chains of calls that are known: x1 calls only x2, and that only x3. The methods are
// small, so that many samples fall in prologues, epilogues, stubs and adapters.
public class Chains {
    static volatile long sink;

    // Static calls, with more arguments than there are registers.
    static long a1(long n) { return a2(n, 1, 2, 3, 4, 5, 6, 7, 8) + 1; }
    static long a2(long n, long a, long b, long c, long d, long e, long f, long g, long h) { return a3(n + a + h) ^ g; }
    static long a3(long n) { return n * 31 + sink; }

    // Calls through a table of an interface, and of a class.
    interface Shape { long b2(long n); }
    static abstract class Base implements Shape { abstract long b3(long n); }
    static class One extends Base { public long b2(long n) { return shapes[(int) (n >> 2 & 3)].b3(n); } long b3(long n) { return n + 1; } }
    static class Two extends One { public long b2(long n) { return shapes[(int) (n >> 3 & 3)].b3(n); } long b3(long n) { return n + 2; } }
    static class Three extends One { public long b2(long n) { return shapes[(int) (n >> 4 & 3)].b3(n); } long b3(long n) { return n + 3; } }
    static final Base[] shapes = {new One(), new Two(), new Three(), new Two()};
    static long b1(long n) { return ((Shape) shapes[(int) (n & 3)]).b2(n); }

    // A lambda, and a method handle that is no constant.
    static LongUnaryOperator lambda = Chains::c2;
    static MethodHandle handle;
    static long c1(long n) { return lambda.applyAsLong(n); }
    static long c2(long n) {
        try {
            return (long) handle.invokeExact(n);
        } catch (Throwable e) {
            throw new IllegalStateException(e);
        }
    }
    static long c3(long n) { return n + sink; }

    // Intrinsics, allocation and a lock.
    static final byte[] bytes = new byte[256];
    static Object kept;
    static long d1(long n) { return d2(n) + 1; }
    static synchronized long d2(long n) { return d3(n) + 1; }
    static long d3(long n) {
        byte[] copy = new byte[64 + (int) (n & 63)];
        System.arraycopy(bytes, 0, copy, 0, copy.length);
        kept = copy;
        return (long) Math.sin(n & 15) + System.nanoTime();
    }

    // An exception that passes through a frame.
    static final RuntimeException thrown = new RuntimeException();
    static long e1(long n) {
        try {
            return e2(n);
        } catch (RuntimeException e) {
            return 0;
        }
    }
    static long e2(long n) { return e3(n) + 1; }
    static long e3(long n) {
        if (n % 64 == 0) throw thrown;
        return n;
    }

    // Into C, which calls f3.
    static long f1(long n) { return n % 16 == 0 ? f2(n) : 0; }
    static native long f2(long n);
    static long f3(long n) { for (int i = 0; i < 200; i++) n = n * 3 + sink; return n; }

    // Classes that are unloaded as soon as they have run. G and H have one shape, and so take each other's place in memory.
    public static class G implements LongUnaryOperator {
        public long applyAsLong(long n) { for (int i = 0; i < 3000; i++) n = g3(n); return n; }
        static long g3(long n) { return n * 3 + 1; }
    }
    public static class H implements LongUnaryOperator {
        public long applyAsLong(long n) { for (int i = 0; i < 3000; i++) n = h3(n); return n; }
        static long h3(long n) { return n * 3 + 1; }
    }
    static class Loader extends ClassLoader {
        LongUnaryOperator fresh(String name) throws Exception {
            byte[] code = new byte[4096];
            try (InputStream in = Chains.class.getResourceAsStream(name + ".class")) {
                return (LongUnaryOperator) defineClass(name, code, 0, in.read(code)).getConstructor().newInstance();
            }
        }
    }
    static long g1(long n) throws Exception { return repeat(new Loader().fresh("Chains$G"), n); }
    static long h1(long n) throws Exception { return repeat(new Loader().fresh("Chains$H"), n); }
    static long repeat(LongUnaryOperator work, long n) {
        for (int i = 0; i < 20; i++) n = work.applyAsLong(n);
        return n;
    }

    static void run(boolean unload) throws Exception {
        for (long n = 0; ; n++) {
            if (!unload) {
                sink = a1(n) + b1(n) + c1(n) + d1(n) + e1(n) + f1(n);
            } else {
                sink = n / 4 % 2 == 0 ? g1(n) : h1(n);
                if (n % 4 == 3) System.gc();
            }
        }
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        handle = MethodHandles.lookup().findStatic(Chains.class, "c3", MethodType.methodType(long.class, long.class));
        Thread.currentThread().setName("chains");
        System.out.println("ready");
        run(Boolean.getBoolean("unload"));
    }
}
