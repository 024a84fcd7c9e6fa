// A compiled loop in which a call to C is followed by an inlined method's check.
public class Clock {
    static long[] times = new long[16];
    static volatile int index;

    static void store(long now) { times[index] = now; }

    static void tick() {
        for (int i = 0; i < 1000; i++) store(System.nanoTime());
    }

    public static void main(String[] args) {
        new Thread(() -> {
            for (int i = 0; i < 2000; i++) tick();
            System.out.println("ready");
            for (;;) tick();
        }, "clock").start();
    }
}
