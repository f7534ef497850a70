package millrace.bench;

/** The generator of bench/millrace/nexmark, which explains it. Each event is filled in place. */
public final class Events {
  static final long ROUND_EVENTS = 50, ROUND_AUCTIONS = 3, ROUND_BIDS = 46;

  public static final class Person {
    public long id, time;
    public String name, email, card, city, state, extra;

    Person make(long n) {
      long event = n * ROUND_EVENTS, r = Trial.mix(Trial.SEED + event);
      id = n;
      time = Trial.time(event);
      state = STATES[(int) Trial.below(r, 6)];
      name = pick(NAMES, r);
      email = pick(EMAILS, r);
      card = pick(CARDS, r >> 8);
      city = pick(CITIES, r >> 16);
      extra = pick(PERSON_EXTRAS, r >> 24);
      return this;
    }
  }

  public static final class Auction {
    public long id, seller, category, initialBid, reserve, time, expires;
    public String item, description, extra;

    Auction make(long n) {
      long round = n / ROUND_AUCTIONS, event = round * ROUND_EVENTS + 1 + n % ROUND_AUCTIONS;
      long r = Trial.mix(Trial.SEED + event), s = Trial.mix(r);
      id = n;
      seller = somebody(r, round);
      category = 10 + Trial.below(s, 5);
      initialBid = price(s);
      reserve = initialBid + price(s >> 12);
      item = pick(ITEMS, r >> 8);
      description = pick(DESCRIPTIONS, r >> 16);
      extra = pick(ITEM_EXTRAS, r >> 24);
      time = Trial.time(event);
      expires = time + 1 + (s >> 24 & 31);
      return this;
    }
  }

  public static final class Bid {
    public long auction, bidder, price, time;
    public String channel, url, extra;

    Bid make(long n) {
      long round = n / ROUND_BIDS, event = round * ROUND_EVENTS + 1 + ROUND_AUCTIONS + n % ROUND_BIDS;
      long r = Trial.mix(Trial.SEED + event), s = Trial.mix(r), newest = round * ROUND_AUCTIONS + ROUND_AUCTIONS - 1;
      auction = either(s & 1, newest / 100 * 100, recent(s, newest, 100));
      bidder = somebody(r, round);
      price = price(s >> 8);
      time = Trial.time(event);
      channel = pick(CHANNELS, r >> 8);
      url = pick(URLS, r >> 16);
      extra = pick(BID_EXTRAS, r >> 24);
      return this;
    }
  }

  /** An Event is one of the three, for the queries that read two kinds from one source, in order. */
  public static final class Event {
    public boolean isAuction;
    public long time;
    public Person person = new Person();
    public Auction auction = new Auction();
    public Bid bid = new Bid();

    Event personOrAuction(long n) {
      long round = n / (1 + ROUND_AUCTIONS), place = n % (1 + ROUND_AUCTIONS);
      isAuction = place > 0;
      time = isAuction ? auction.make(round * ROUND_AUCTIONS + place - 1).time : person.make(round).time;
      return this;
    }

    Event auctionOrBid(long n) {
      long round = n / (ROUND_AUCTIONS + ROUND_BIDS), place = n % (ROUND_AUCTIONS + ROUND_BIDS);
      isAuction = place < ROUND_AUCTIONS;
      time = isAuction ? auction.make(round * ROUND_AUCTIONS + place).time : bid.make(round * ROUND_BIDS + place - ROUND_AUCTIONS).time;
      return this;
    }
  }

  private static final String[] STATES = {"AZ", "CA", "ID", "OR", "WA", "WY"},
      NAMES = pool("name", 8),
      EMAILS = pool("email", 16),
      CARDS = pool("card", 16),
      CITIES = pool("city", 6),
      ITEMS = pool("item", 16),
      DESCRIPTIONS = pool("description", 96),
      CHANNELS = pool("channel", 8),
      URLS = pool("url", 28),
      PERSON_EXTRAS = pool("extra", 110),
      ITEM_EXTRAS = pool("extra", 320),
      BID_EXTRAS = pool("extra", 20);

  private static final long[] PRICES = new long[4096];

  static {
    double price = 100;
    for (int i = 0; i < PRICES.length; i++, price *= 1.003379) {
      PRICES[i] = (long) price;
    }
  }

  private static String[] pool(String word, int length) {
    var texts = new String[256];
    for (int i = 0; i < texts.length; i++) {
      texts[i] = word + "-".repeat(length - word.length() + i % 8) + i;
    }
    return texts;
  }

  private static String pick(String[] pool, long random) {
    return pool[(int) random & 0xff];
  }

  private static long price(long random) {
    return PRICES[(int) random & 0xfff];
  }

  private static long recent(long random, long newest, long many) {
    return newest - Trial.below(random, Math.min(many, newest + 1));
  }

  private static long somebody(long random, long round) {
    return either(random & 3, recent(random, round, 1000), round / 100 * 100);
  }

  private static long either(long choice, long a, long b) {
    return a ^ (a ^ b) & -choice >> 63;
  }
}
