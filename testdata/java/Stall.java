// A compiled loop that never polls for a safepoint, and a collection that waits for it.
public class Stall {
    static long count(int rounds) {
        long sum = 1;
        for (int i = 0; i < rounds; i++)
            for (int j = 0; j < rounds; j++) sum = sum * 31 + (j ^ sum >> 7);
        return sum;
    }

    static volatile boolean entering;

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 20_000; i++) count(10);
        Thread counter = new Thread(() -> {
            entering = true;
            System.out.println(count(Integer.MAX_VALUE - 100));
        }, "counter");
        counter.start();
        while (!entering) Thread.sleep(1);
        System.out.println("ready");
        for (;;) {
            Thread.sleep(50);
            System.gc();
        }
    }
}
