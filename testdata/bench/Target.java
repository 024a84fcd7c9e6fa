import java.io.RandomAccessFile;
import java.nio.ByteOrder;
import java.nio.LongBuffer;
import java.nio.channels.FileChannel;
import java.util.concurrent.CountDownLatch;

// target.c in Java: spins 30 calls deep beside 199 threads that wait as deep, and keeps its gaps in the meter that args[0] names.
public class Target {
    static final int WAITERS = 199, DEPTH = 30, NOW = 0, LOST = 1;
    static final long SHORTEST_GAP = 2000;

    interface Work { void run() throws Exception; }

    static void descend(int left, Work work) throws Exception {
        if (left > 1) descend(left - 1, work);
        work.run();
    }

    static long before;

    static void spin(LongBuffer meter, boolean warm) {
        for (int i = 0; i < 1000; i++) {
            long now = System.nanoTime();
            if (now - before >= SHORTEST_GAP) meter.put(LOST, meter.get(LOST) + now - before);
            meter.put(NOW, warm ? now : 0);
            before = now;
        }
    }

    public static void main(String[] args) throws Exception {
        FileChannel file = new RandomAccessFile(args[0], "rw").getChannel();
        LongBuffer meter = file.map(FileChannel.MapMode.READ_WRITE, 0, file.size()).order(ByteOrder.nativeOrder()).asLongBuffer();
        CountDownLatch never = new CountDownLatch(1), deep = new CountDownLatch(WAITERS);
        for (int i = 0; i < WAITERS; i++) {
            new Thread(() -> {
                try {
                    descend(DEPTH, () -> { deep.countDown(); never.await(); });
                } catch (Exception e) {
                    throw new IllegalStateException(e);
                }
            }, "waiter-" + i).start();
        }
        deep.await();
        before = System.nanoTime();
        descend(DEPTH, () -> {
            for (long round = 0; ; round++) spin(meter, round > 20_000);
        });
    }
}
