import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.*;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;

// Threads that wait in every way that Java has, some of them for ever. With a library's path, it uses native mutexes too.
public class Locks {
    static class Ledger {}
    static class Accounts {}
    static class Cache {}
    static class Mailbox {}

    // A subclass's own field must not be taken for the thread's name.
    static class Named extends Thread {
        final String name = "not the name";

        Named(String name, Runnable work) {
            super(work, name);
            setDaemon(true);
        }
    }

    interface Work { void run() throws Exception; }

    static final List<Thread> threads = new ArrayList<>();

    static Thread start(String name, Work work) {
        Thread thread = new Named(name, () -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        });
        threads.add(thread);
        thread.start();
        return thread;
    }

    static void meet(CountDownLatch all) {
        all.countDown();
        while (all.getCount() > 0) Thread.yield();
    }

    static int count;

    static void inner(Object second) {
        synchronized (second) { count++; }
    }

    static void both(Object first, Object second, CountDownLatch all) {
        synchronized (first) {
            meet(all);
            inner(second);
        }
    }

    static native void lockNative();

    static void awaitStill(Thread thread) {
        while (thread.getState() == Thread.State.RUNNABLE && !thread.getName().equals("mixed-native")) Thread.yield();
    }

    public static void main(String[] args) throws Exception {
        Object ledger = new Ledger(), accounts = new Accounts(), cache = new Cache(), mailbox = new Mailbox();
        // So that the monitors' deadlock is in compiled code, with a call inlined.
        CountDownLatch open = new CountDownLatch(0);
        for (int i = 0; i < 30_000; i++) both(ledger, accounts, open);

        CountDownLatch two = new CountDownLatch(2);
        Thread transfer = start("transfer", () -> both(ledger, accounts, two));
        start("audit", () -> both(accounts, ledger, two));

        ReentrantLock lock = new ReentrantLock();
        ReadWriteLock table = new ReentrantReadWriteLock();
        CountDownLatch three = new CountDownLatch(3);
        start("ring-lock", () -> { lock.lock(); meet(three); table.writeLock().lock(); });
        start("ring-write", () -> { table.writeLock().lock(); meet(three); inner(cache); });
        start("ring-monitor", () -> { synchronized (cache) { meet(three); lock.lock(); } });

        if (args.length > 0) {
            System.load(args[0]);
            CountDownLatch mixed = new CountDownLatch(2);
            start("mixed-monitor", () -> { lockNative(); meet(mixed); inner(Locks.class); });
            start("mixed-native", () -> { synchronized (Locks.class) { meet(mixed); lockNative(); } });
            mixed.await();
        }
        two.await();
        three.await();
        for (int i = 0; i < 3; i++) start("victim-" + i, () -> inner(ledger));

        ReentrantLock forgotten = new ReentrantLock();
        Thread gone = new Thread(forgotten::lock);
        gone.start();
        gone.join();
        start("forsaken", forgotten::lock);

        start("patient", () -> lock.tryLock(1, TimeUnit.DAYS));
        start("reader", () -> { synchronized (mailbox) { mailbox.wait(); } });
        start("joiner", transfer::join);
        start("latch", new CountDownLatch(1)::await);
        start("a name that is longer than the kernel's, na\u00efve", () -> Thread.sleep(86_400_000));
        start("\u5bdd\u308b", () -> Thread.sleep(86_400_000));
        BlockingQueue<Object> queue = new LinkedBlockingQueue<>();
        for (int i = 0; i < Integer.getInteger("idle", 3); i++) start("idle-" + i, queue::take);

        hoard.add(new byte[Integer.getInteger("ballast", 0)]);
        start("hoarder", Locks::hoard);

        for (Thread thread : threads) awaitStill(thread);
        if (Boolean.getBoolean("collect")) System.gc();
        System.out.println("ready");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            if (line.equals("churn")) churn();
            for (Map.Entry<Thread, StackTraceElement[]> each : Thread.getAllStackTraces().entrySet()) {
                StringBuilder text = new StringBuilder("trace " + each.getKey().getName() + "\t");
                for (StackTraceElement e : each.getValue()) text.append(e.getClassName() + "." + e.getMethodName() + ":" + Math.max(e.getLineNumber(), 0) + " ");
                System.out.println(text);
            }
            System.out.println("end");
        }
    }

    static class Claim extends AbstractOwnableSynchronizer {
        Claim() { setExclusiveOwnerThread(Thread.currentThread()); }
    }

    static final List<Object> hoard = new ArrayList<>();

    // Holds locks that nobody waits for. An array has a copy of one, as the padding of a heap can.
    static void hoard() throws Exception {
        Lock plain = new ReentrantLock(), write = new ReentrantReadWriteLock().writeLock();
        Claim claim = new Claim();
        long[] copy = new long[3];
        hoard.addAll(Arrays.asList(plain, write, copy, claim));
        plain.lock();
        write.lock();
        Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Method getLong = field.getType().getMethod("getLong", Object.class, long.class);
        for (int i = 0; i < copy.length; i++) copy[i] = (long) getLong.invoke(field.get(null), claim, 8L * i);
        for (;;) LockSupport.park();
    }

    static volatile Object sink;

    // Keeps the collector moving every object, and the names with them.
    static void churn() {
        System.out.println("churning");
        for (long i = 0; ; i++) {
            sink = "garbage " + i;
            if (i % 1000 == 0) for (Thread thread : threads) thread.setName(new String(thread.getName().toCharArray()));
            if (i % 1_000_000 == 0) System.gc();
        }
    }
}
