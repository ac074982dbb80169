//! Models of sharing informers among managers.

use std::sync::Arc;

use loom::thread::spawn;

use crate::pool::Pool;

fn ask(pool: &Pool<char>, name: char) -> Arc<char> {
    pool.find_or_make(|it| *it == name, || Some(name)).unwrap()
}

#[test]
fn managers_that_ask_at_once_share_one_informer_even_as_its_last_user_leaves() {
    loom::model(|| {
        let pool = Arc::new(Pool::new());
        let leaving = ask(&pool, 'a');
        let askers = [pool.clone(), pool.clone()].map(|pool| spawn(move || ask(&pool, 'a')));
        ask(&pool, 'b');
        drop(leaving);
        let [first, second] = askers.map(|it| it.join().unwrap());
        assert!(Arc::ptr_eq(&first, &second));
        drop((first, second));
        assert!(pool.find_or_make(|_| true, || None).is_none());
    });
}
