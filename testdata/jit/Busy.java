/** Spins in the chain main, outer, middle, inner, beside a thread that sleeps in nap. */
public class Busy {
    static volatile long sink;

    static long inner(long x) {
        for (int i = 0; i < 20; i++) x = x * 31 + i;
        return x;
    }

    static long middle(long x, String[] unused) {
        return inner(x) + inner(x + 1);
    }

    static void outer(int rounds) {
        for (int i = 0; i < rounds; i++) sink += middle(i, null);
    }

    static void nap() {
        try {
            Thread.sleep(Long.MAX_VALUE);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] args) {
        new Thread(Busy::nap, "napper").start();
        for (int i = 0; i < 1000; i++) outer(100);
        System.out.println("ready");
        while (true) outer(1000);
    }
}
