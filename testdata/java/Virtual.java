import java.util.List;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

// Virtual threads: parked, deadlocked, and one that runs with most of its frames still frozen. It needs JDK 21.
public class Virtual {
    static class Left {}
    static class Right {}

    static volatile long sink;
    static volatile boolean spinning;

    static void v1(boolean yields) { v2(yields); sink++; }
    static void v2(boolean yields) { v3(yields); sink++; }
    static void v3(boolean yields) { v4(yields); sink++; }
    static void v4(boolean yields) { v5(yields); sink++; }
    static void v5(boolean yields) {
        do {
            Thread.yield();
            for (int i = 0; i < 2000; i++) sink++;
        } while (yields && sink % 7 != 0);
        spinning = true;
        while (!yields) sink++;
    }

    static void await(CountDownLatch latch) {
        try {
            latch.await();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static void request(CountDownLatch never) { await(never); }

    static void lockBoth(Lock first, Lock second, CountDownLatch both) {
        first.lock();
        both.countDown();
        await(both);
        second.lock();
    }

    static void enterBoth(Object first, Object second, CountDownLatch both) {
        synchronized (first) {
            both.countDown();
            await(both);
            synchronized (second) { sink++; }
        }
    }

    static boolean isIn(Thread thread, Thread.State state, String method) {
        for (StackTraceElement e : thread.getStackTrace()) if (e.getMethodName().equals(method)) return thread.getState() == state;
        return false;
    }

    public static void main(String[] args) throws Exception {
        if (args[0].equals("busy")) {
            Thread busy = Thread.ofVirtual().start(() -> { for (;;) v1(true); });
            System.out.println("ready");
            busy.join();
        }
        CountDownLatch never = new CountDownLatch(1), locks = new CountDownLatch(2), monitors = new CountDownLatch(2);
        List<Thread> parked = new CopyOnWriteArrayList<>();
        ExecutorService executor = Executors.newVirtualThreadPerTaskExecutor();
        int count = Integer.parseInt(args[0]);
        for (int i = 0; i < count; i++) executor.execute(() -> { if (parked.size() < 100) parked.add(Thread.currentThread()); request(never); });

        Lock a = new ReentrantLock(), b = new ReentrantLock();
        Thread ab = Thread.ofVirtual().name("lock-ab").start(() -> lockBoth(a, b, locks));
        Thread ba = Thread.ofVirtual().name("lock-ba").start(() -> lockBoth(b, a, locks));
        Object left = new Left(), right = new Right();
        Thread lr = Thread.ofVirtual().name("monitor-lr").start(() -> enterBoth(left, right, monitors));
        Thread rl = Thread.ofVirtual().name("monitor-rl").start(() -> enterBoth(right, left, monitors));
        while (!isIn(ab, Thread.State.WAITING, "lock") || !isIn(ba, Thread.State.WAITING, "lock")) Thread.sleep(1);
        while (lr.getState() != Thread.State.BLOCKED || rl.getState() != Thread.State.BLOCKED) Thread.sleep(1);
        while (parked.size() < Math.min(count, 100)) Thread.sleep(1);
        for (Thread thread : parked) while (thread.getState() != Thread.State.WAITING) Thread.sleep(1);

        Thread.ofVirtual().name("spinner").start(() -> v1(false));
        while (!spinning) Thread.sleep(1);
        if (Boolean.getBoolean("collect")) System.gc();
        System.out.println("ready");
        System.in.read();
    }
}
